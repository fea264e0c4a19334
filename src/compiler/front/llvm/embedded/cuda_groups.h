/* The rest of the CUDA prelude: barriers, shuffles, votes and cooperative groups. A warp has 32 threads. */
// clang-format off
extern "C" void gradyn_barrier();
extern "C" void gradyn_warp_barrier(unsigned mask);
extern "C" unsigned gradyn_ballot(unsigned mask, bool condition);

inline unsigned gradyn_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
inline int gradyn_lane() { return gradyn_rank() % 32; }

inline void __syncthreads() { gradyn_barrier(); }
inline void __syncwarp(unsigned mask = ~0u) { gradyn_warp_barrier(mask); }
inline int __syncthreads_count(int condition) {
    __shared__ int total;
    if (gradyn_rank() == 0) total = 0;
    gradyn_barrier();
    atomicAdd(&total, condition != 0);
    gradyn_barrier();
    int count = total;
    gradyn_barrier();
    return count;
}
inline int __syncthreads_or(int condition) { return __syncthreads_count(condition) != 0; }
inline int __syncthreads_and(int condition) { return __syncthreads_count(!condition) == 0; }

inline unsigned __ballot_sync(unsigned mask, int condition) { return gradyn_ballot(mask, condition); }
inline int __any_sync(unsigned mask, int condition) { return gradyn_ballot(mask, condition) != 0; }
inline int __all_sync(unsigned mask, int condition) { return gradyn_ballot(mask, !condition) == 0; }

/* A lane whose source lies beyond its segment of `width` lanes keeps its own value. */
#define GRADYN_SHUFFLE(name, T, tag, ...) \
    inline T name##_sync(unsigned mask, T value, int by, int width = 32) { \
        const int lane = gradyn_lane(), first = lane & -width; \
        return gradyn_shuffle_##tag(mask, value, __VA_ARGS__); \
    } \
    inline T name(T value, int by, int width = 32) { return name##_sync(~0u, value, by, width); }
#define GRADYN_SHUFFLES(T, tag) extern "C" T gradyn_shuffle_##tag(unsigned mask, T value, int lane); \
    GRADYN_SHUFFLE(__shfl, T, tag, first + (by & (width - 1))) \
    GRADYN_SHUFFLE(__shfl_up, T, tag, lane - by >= first ? lane - by : lane) \
    GRADYN_SHUFFLE(__shfl_down, T, tag, lane + by < first + width ? lane + by : lane) \
    GRADYN_SHUFFLE(__shfl_xor, T, tag, (lane ^ by) < first + width ? lane ^ by : lane)
GRADYN_SHUFFLES(int, int) GRADYN_SHUFFLES(unsigned, uint) GRADYN_SHUFFLES(long, long) GRADYN_SHUFFLES(unsigned long, ulong)
GRADYN_SHUFFLES(long long, longlong) GRADYN_SHUFFLES(unsigned long long, ulonglong)
GRADYN_SHUFFLES(float, float) GRADYN_SHUFFLES(double, double)

namespace cooperative_groups {
struct thread_block {
    static void sync() { gradyn_barrier(); }
    static unsigned thread_rank() { return gradyn_rank(); }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
};
inline thread_block this_thread_block() { return {}; }

/* It has no `sync`: end the kernel there, and launch another. */
struct grid_group {
    static unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + (unsigned long long)gridDim.y * blockIdx.z); }
    static unsigned long long num_blocks() { return (unsigned long long)gridDim.x * gridDim.y * gridDim.z; }
    static unsigned long long thread_rank() { return block_rank() * thread_block::size() + gradyn_rank(); }
    static unsigned long long size() { return num_blocks() * thread_block::size(); }
    static unsigned long long num_threads() { return size(); }
};
inline grid_group this_grid() { return {}; }

/* A struct crosses between lanes as floats or as doubles, which keeps the derivatives of the members that are. */
template <class T> T gradyn_move(unsigned mask, T value, int lane) {
    if constexpr (__is_arithmetic(T)) {
        return __shfl_sync(mask, value, lane);
    } else {
        static_assert(alignof(T) >= 4, "a struct that is shuffled must be aligned to 4 bytes");
        typedef std::conditional_t<alignof(T) == 8 && !__is_same(T, float2), double, float> GradynPart;
        for (unsigned i = 0; i < sizeof(T) / sizeof(GradynPart); i++) ((GradynPart *)&value)[i] = __shfl_sync(mask, ((GradynPart *)&value)[i], lane);
        return value;
    }
}

template <unsigned width, class Parent = void> struct thread_block_tile {
    static_assert(width <= 32, "a tile of more than 32 threads is not supported");
    thread_block_tile() = default;
    template <class Other> thread_block_tile(const thread_block_tile<width, Other> &) {}
    static unsigned gradyn_first() { return gradyn_lane() & -width; }
    static unsigned gradyn_mask() { return ~0u >> (32 - width) << gradyn_first(); }
    static void sync() { gradyn_warp_barrier(gradyn_mask()); }
    static unsigned thread_rank() { return gradyn_rank() % width; }
    static constexpr unsigned size() { return width; }
    static constexpr unsigned num_threads() { return width; }
    static unsigned meta_group_rank() { return gradyn_rank() / width; }
    static unsigned meta_group_size() { return (thread_block::size() + width - 1) / width; }
    template <class T> static T shfl(T value, int rank) { return gradyn_move(gradyn_mask(), value, gradyn_first() + (rank & (width - 1))); }
    template <class T> static T shfl_up(T value, unsigned by) { return shfl(value, thread_rank() - (by <= thread_rank() ? by : 0)); }
    template <class T> static T shfl_down(T value, unsigned by) { return shfl(value, thread_rank() + (thread_rank() + by < width ? by : 0)); }
    template <class T> static T shfl_xor(T value, unsigned by) { return shfl(value, thread_rank() ^ by); }
    static unsigned ballot(int condition) { return gradyn_ballot(gradyn_mask(), condition) >> gradyn_first(); }
    static int any(int condition) { return ballot(condition) != 0; }
    static int all(int condition) { return ballot(!condition) == 0; }
};
template <unsigned width> thread_block_tile<width> tiled_partition(const thread_block &) { return {}; }
template <class Group> void sync(const Group &group) { group.sync(); }

template <class T> struct plus { T operator()(T a, T b) const { return a + b; } };
template <class T> struct less { T operator()(T a, T b) const { return b < a ? b : a; } };
template <class T> struct greater { T operator()(T a, T b) const { return a < b ? b : a; } };
template <class T> struct bit_and { T operator()(T a, T b) const { return a & b; } };
template <class T> struct bit_or { T operator()(T a, T b) const { return a | b; } };
template <class T> struct bit_xor { T operator()(T a, T b) const { return a ^ b; } };

template <class Tile, class T, class Operation> T reduce(const Tile &tile, T value, Operation operation) {
    for (unsigned by = Tile::size() / 2; by; by /= 2) value = operation(value, tile.shfl_xor(value, by));
    return value;
}
template <class Tile, class T, class Operation = plus<T>> T inclusive_scan(const Tile &tile, T value, Operation operation = {}) {
    for (unsigned by = 1; by < Tile::size(); by *= 2) {
        T before = tile.shfl_up(value, by);
        if (tile.thread_rank() >= by) value = operation(before, value);
    }
    return value;
}
template <class Tile, class T, class Operation = plus<T>> T exclusive_scan(const Tile &tile, T value, Operation operation = {}) {
    T before = tile.shfl_up(inclusive_scan(tile, value, operation), 1);
    return tile.thread_rank() ? before : T{};
}
}
