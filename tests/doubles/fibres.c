/* Runs the threads of a launch in turn on one host thread, switching between them at barriers.
 *
 * A ucontext only gives a fibre its stack. Switches use the compiler's own jumps, which make no system call.
 */
#include "doubles/fibres.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 1 << 20, GUARD_BYTES = 1 << 16, FINISHED = -1 };

typedef struct {
    void *jump[5];
    char *stack;
    bool started;
    int place; /* The barrier that it waits at, or FINISHED. */
} Fibre;

static Fibre fibres[FIBRES_MOST_THREADS], host, *running;
static const DoubleKernel *current_kernel;
static const unsigned long *current_arguments;

static void barrier(int place);

static void fibre_main(void) {
    for (;;) {
        current_kernel->run(current_arguments);
        barrier(FINISHED);
    }
}

/* A function may not hold both ends of a jump, so this one is never inlined. */
static __attribute__((noinline)) void jump_to(Fibre *fibre) {
    if (fibre->started) __builtin_longjmp(fibre->jump, 1);
    fibre->started = true;
    if (!fibre->stack) {
        fibre->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (fibre->stack == MAP_FAILED || mprotect(fibre->stack, GUARD_BYTES, PROT_NONE)) abort();
    }
    static ucontext_t context;
    getcontext(&context);
    /* The tops are staggered, or they would all compete for the same lines of the cache. */
    context.uc_stack =
        (stack_t){.ss_sp = fibre->stack, .ss_size = STACK_BYTES - (size_t)(fibre - fibres) * 320};
    context.uc_link = NULL;
    makecontext(&context, fibre_main, 0);
    setcontext(&context);
    abort();
}

static __attribute__((noinline)) void switch_fibres(Fibre *from, Fibre *to) {
    if (!__builtin_setjmp(from->jump)) jump_to(to);
}

static void barrier(int place) {
    running->place = place;
    switch_fibres(running, &host);
}

static bool run_group(DoublePosition *position, bool backwards) {
    unsigned threads = position->threads.x;
    do {
        for (unsigned turn = 0; turn < threads; turn++) {
            position->thread.x = backwards ? threads - 1 - turn : turn;
            running = &fibres[position->thread.x];
            switch_fibres(&host, running);
        }
        for (unsigned thread = 1; thread < threads; thread++)
            if (fibres[thread].place != fibres[0].place) return false;
    } while (fibres[0].place != FINISHED);
    return true;
}

bool fibres_launch(const DoubleModule *module, const DoubleKernel *kernel, const unsigned long *arguments,
                   unsigned groups, unsigned threads, bool backwards) {
    host.started = true;
    current_kernel = kernel;
    current_arguments = arguments;
    *module->position =
        (DoublePosition){.threads = {threads, 1, 1}, .groups = {groups, 1, 1}, .barrier = barrier};
    for (unsigned turn = 0; turn < groups; turn++) {
        module->position->group.x = backwards ? groups - 1 - turn : turn;
        memset(module->shared_begin, 0xff, (size_t)(module->shared_end - module->shared_begin));
        if (run_group(module->position, backwards)) continue;
        for (unsigned thread = 0; thread < threads; thread++) fibres[thread].started = false;
        return false;
    }
    return true;
}
