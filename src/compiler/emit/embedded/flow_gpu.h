/* What a flow is written in, on a GPU, after gpu_dialects.h. A launch has a fixed number of groups, whose
 * threads go through the kernel's own threads. */
#define COLD FUNCTION
#define MATH_float(name) name
#define MATH_double(name) name

#define OPEN_KERNEL                                                                                          \
    KERNEL run(GLOBAL char *heap, GLOBAL const long *RESTRICT frame, GLOBAL char *workers,                   \
               GLOBAL GridFault *fault) {                                                                    \
        GLOBAL char *const scratch = workers + GROUP * frame[FRAME_WORKER_BYTES];
#define CLOSE_KERNEL }
#define HEAP(start) (heap + (start))

#define EACH_BLOCK for (long block = GROUP; block < frame[FRAME_BLOCKS]; block += GROUPS)
#define EACH_SHARE(i, count) for (long i = THREAD; i < (count); i += GROUP_SIZE)
#define MEET BARRIER
#define DECLARE_SUMMARIES SHARED int summaries[GRID_LARGEST_BLOCK / GRID_WARP]

/* A thread's turn is a function of its own. It jumps into the middle of loops, which the passes that an
 * OpenCL compiler runs on a function with barriers do not all survive. */
#ifdef __OPENCL_VERSION__
#define APART static __attribute__((noinline))
#else
#define APART FUNCTION
#endif
#define OPEN_TURN                                                                                            \
    APART void take_turn(GLOBAL char *heap, GLOBAL const long *RESTRICT frame, GLOBAL char *scratch,         \
                         GLOBAL GridFault *fault, GLOBAL GridWaiting *self, GLOBAL char *own, long thread,   \
                         long block) {                                                                       \
        OPEN_FRAME;                                                                                          \
        BLOCK_INDICES;                                                                                       \
        THREAD_INDICES;
#define TAKE_TURN take_turn(heap, frame, scratch, fault, self, own, thread, block)

/* For threads that never wait, which need not keep to their blocks. */
#define OPEN_THREADS                                                                                         \
    GLOBAL char *const own = scratch + frame[FRAME_THREAD_START] + THREAD * frame[FRAME_THREAD_BYTES];       \
    for (long item = ITEM; item < threads * frame[FRAME_BLOCKS]; item += GROUPS * GROUP_SIZE) {              \
        const long block = item / threads, thread = item % threads;                                          \
        BLOCK_INDICES;                                                                                       \
        THREAD_INDICES;
#define CLOSE_THREADS }

#define IS_FIRST_FAULT(fault) !ATOMIC_SWAP(&(fault)->happened, 1)

#define ADD_REAL(type, place, value) add_##type(place, value)
#ifdef __OPENCL_VERSION__
#define add_int atomic_add
#define swap_int_if atomic_cmpxchg
#define ADD_BY_SWAPPING(type, bits)                                                                          \
    FUNCTION type add_##type(volatile GLOBAL type *place, type value) {                                      \
        bits seen = as_##bits(*place), expected;                                                             \
        do {                                                                                                 \
            expected = seen;                                                                                 \
            seen = swap_##bits##_if((volatile GLOBAL bits *)place, expected,                                 \
                                    as_##bits(as_##type(expected) + value));                                 \
        } while (seen != expected);                                                                          \
        return as_##type(seen);                                                                              \
    }
ADD_BY_SWAPPING(float, int)
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define add_long atom_add
#define swap_long_if atom_cmpxchg
ADD_BY_SWAPPING(double, long)
#endif
#else
typedef unsigned long long AtomicLong;
#define add_int(place, value) atomicAdd((int *)(place), value)
#define add_long(place, value) (long)atomicAdd((AtomicLong *)(place), (AtomicLong)(value))
#define add_float(place, value) atomicAdd((float *)(place), value)
#define add_double(place, value) atomicAdd((double *)(place), value)
#define swap_int_if(place, expected, value) atomicCAS((int *)(place), expected, value)
#define swap_long_if(place, expected, value)                                                                 \
    (long)atomicCAS((AtomicLong *)(place), (AtomicLong)(expected), (AtomicLong)(value))
#endif
