/* Child processes, started from an argument list and never through a shell.
 *
 * The host's signal handlers and its other children are left alone. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

typedef enum {
    PROCESS_RUNNING,
    PROCESS_EXITED,  /* `code` is its exit status. */
    PROCESS_KILLED,  /* `code` is the signal. */
    PROCESS_VANISHED /* It has ended, but the host ignores SIGCHLD or reaped it: judge it by its output. */
} ProcessState;

typedef struct {
    pid_t id;
    ProcessState state;
    int code;
} Process;

/* Finds an executable file on the PATH, or takes `name` as it is if it has a slash. */
bool process_find(const char *name, char path[PATH_MAX]);

/* Starts the program at the path arguments[0], with no input and both outputs in a new file `log`. The
 * list ends with NULL. Returns 0 or an errno value. */
int process_start(Process *process, const char *const *arguments, const char *log);

/* Waits until one of these running processes ends, records how, and returns its index. `count` > 0. */
size_t process_wait_any(Process *processes, size_t count);

#endif
