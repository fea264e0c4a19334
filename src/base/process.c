/* Child processes, started from an argument list and never through a shell. */
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool is_program(const char *path) {
    struct stat facts;
    return !stat(path, &facts) && S_ISREG(facts.st_mode) && !access(path, X_OK);
}

bool process_find(const char *name, char path[PATH_MAX]) {
    if (strchr(name, '/')) return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path);
    const char *folders = getenv("PATH");
    if (!folders) folders = "/usr/bin:/bin";
    while (*folders) {
        /* An empty entry would mean the working folder, where a downloaded model may lie beside a "cc". */
        int length = (int)strcspn(folders, ":");
        if (length && snprintf(path, PATH_MAX, "%.*s/%s", length, folders, name) < PATH_MAX &&
            is_program(path))
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

static int redirect(posix_spawn_file_actions_t *actions, const char *log) {
    int code = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!code)
        code =
            posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    return code ? code : posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, STDERR_FILENO);
}

/* An ignored SIGCHLD is inherited, and would keep a compiler's driver from waiting for its own children. */
static int reset_signals(posix_spawnattr_t *attributes) {
    sigset_t none, defaults;
    sigemptyset(&none);
    sigemptyset(&defaults);
    sigaddset(&defaults, SIGCHLD);
    sigaddset(&defaults, SIGPIPE);
    int code = posix_spawnattr_setsigmask(attributes, &none);
    if (!code) code = posix_spawnattr_setsigdefault(attributes, &defaults);
    return code ? code : posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

int process_start(Process *process, const char *const *arguments, const char *log) {
    *process = (Process){.state = PROCESS_RUNNING};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int code = posix_spawn_file_actions_init(&actions);
    if (code) return code;
    code = posix_spawnattr_init(&attributes);
    if (!code) {
        code = redirect(&actions, log);
        if (!code) code = reset_signals(&attributes);
        if (!code)
            code = posix_spawn(&process->id, arguments[0], &actions, &attributes, (char *const *)arguments,
                               environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static bool has_ended(Process *process) {
    int status;
    pid_t found = waitpid(process->id, &status, WNOHANG);
    if (found == 0 || (found < 0 && errno == EINTR)) return false;
    process->state = found < 0 ? PROCESS_VANISHED : WIFEXITED(status) ? PROCESS_EXITED : PROCESS_KILLED;
    process->code = found < 0 ? 0 : WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
    return true;
}

/* Polls, because waiting for any child would take the host's, and SIGCHLD belongs to the host too. */
size_t process_wait_any(Process *processes, size_t count) {
    for (;;) {
        for (size_t index = 0; index < count; index++)
            if (has_ended(&processes[index])) return index;
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
}
