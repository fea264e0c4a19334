/* What a flow is written in, on the CPU. A call takes a range of blocks. */
#define GLOBAL
#define FUNCTION static inline __attribute__((unused))
#define COLD static __attribute__((cold, noinline, unused))
#define MATH_float(name) __builtin_##name##f
#define MATH_double(name) __builtin_##name

#define OPEN_KERNEL                                                                                          \
    static void run(const Launch *launch) {                                                                  \
        const long *const frame = launch->constants;                                                         \
        char *const scratch = launch->buffers[0];                                                            \
        GridFault *const fault = launch->buffers[1];
#define CLOSE_KERNEL                                                                                         \
    }                                                                                                        \
    static const CpuKernel kernels[] = {run};                                                                \
    static CpuVectorFunction vector_functions[] = {[0 ... VECTOR_FUNCTIONS - 1] = {"", 0}};                  \
    const CpuExports exports = {kernels, 0, vector_functions, 0};
#define HEAP(start) ((char *)(start))

#define EACH_BLOCK for (long block = launch->begin[0], last = launch->end[0]; block < last; block++)
#define EACH_SHARE(i, count) for (long i = 0; i < (count); i++)
#define MEET() __asm__ volatile("" ::: "memory")
#define DECLARE_SUMMARIES int summaries[GRID_LARGEST_BLOCK / GRID_WARP]

/* For threads that never wait. Blocks may be as small as one thread, so their indices are counted up too. */
#define OPEN_THREADS                                                                                         \
    char *const own = scratch + frame[FRAME_THREAD_START];                                                   \
    int block_x = launch->begin[0] % grid_x, block_y = launch->begin[0] / grid_x % grid_y,                   \
        block_z = launch->begin[0] / grid_x / grid_y;                                                        \
    EACH_BLOCK {                                                                                             \
        BEGIN_BLOCK;                                                                                         \
        for (int thread_z = 0; thread_z < size_z; thread_z++)                                                \
            for (int thread_y = 0; thread_y < size_y; thread_y++)                                            \
                for (int thread_x = 0; thread_x < size_x; thread_x++) {                                      \
                    const long thread = thread_x + size_x * (thread_y + (long)size_y * thread_z);
#define CLOSE_THREADS                                                                                        \
    }                                                                                                        \
    if (++block_x == grid_x && (block_x = 0, ++block_y == grid_y)) block_y = 0, block_z++;                   \
    }

#define IS_FIRST_FAULT(fault) !__atomic_exchange_n(&(fault)->happened, 1, __ATOMIC_RELAXED)

/* Code with atomics runs on one thread. */
#define PLAIN_ADD(type, sum)                                                                                 \
    FUNCTION type add_##type(volatile type *place, type value) {                                             \
        type old = *place;                                                                                   \
        *place = (type)((sum)old + value);                                                                   \
        return old;                                                                                          \
    }
PLAIN_ADD(float, float)
PLAIN_ADD(double, double)
PLAIN_ADD(int, unsigned)
PLAIN_ADD(long, unsigned long)
#define ADD_REAL(type, place, value) (*(place) += (value))
#define swap_int_if(place, expected, value) (*(place) = (value), (expected))
#define swap_long_if swap_int_if
