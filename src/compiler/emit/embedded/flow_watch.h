/* Finds races in a checked run, which is on one thread of the CPU.
 *
 * Each element has a mark for its writers, its readers and its atomics. Time goes up at each barrier. Two
 * accesses race unless they are by one thread, or a barrier of their block or their warp lies between them.
 */
#if CHECKS
enum { MARK_WRITE, MARK_READ, MARK_ATOMIC };

static struct {
    long now, block, barrier; /* The present, the block's start, and its last barrier. */
    long *synced;             /* By thread and lane: when the two last met at a barrier of their warp. */
} times;

/* Every block before this one has had less than 2^32 barriers. */
#define BEGIN_BLOCK                                                                                          \
    (times.now = times.block = times.barrier = (block + 1) << 32, times.synced = (long *)frame[FRAME_SYNCED])
#define PASS_BARRIER (times.barrier = ++times.now)

FUNCTION void pass_warp_barrier(long first, unsigned lanes) {
    times.now++;
    for (int i = 0; i < GRID_WARP * GRID_WARP; i++)
        if (lanes >> i / GRID_WARP & lanes >> i % GRID_WARP & 1)
            times.synced[first * GRID_WARP + i] = times.now;
}

/* Those of a mark's lanes that nothing orders before this thread; all, if they are of another warp. */
FUNCTION unsigned rivals(const GridMark *mark, long thread, int is_shared) {
    if (mark->time < times.block) return mark->time && !is_shared ? ~0u : 0;
    if (mark->time < times.barrier) return 0;
    if (mark->warp != thread / GRID_WARP) return ~0u;
    unsigned lanes = mark->lanes & ~(1u << thread % GRID_WARP);
    for (int lane = 0; lanes && times.now > mark->time && lane < GRID_WARP; lane++)
        if (times.synced[thread * GRID_WARP + lane] > mark->time) lanes &= ~(1u << lane);
    return lanes;
}

/* Returns a fault, or 0. `kinds` has a bit for each kind of access that the array has at all. A write that
 * `repeats` what is there already does not race with other writes. */
static __attribute__((noinline, unused)) int watch(const long *slot, long offset, int size, int grain,
                                                   int kind, int kinds, int is_shared, int repeats,
                                                   long thread) {
    const long count = slot[SLOT_BYTES] / grain + 1;
    for (long at = offset / grain; at < (offset + size) / grain; at++) {
        GridMark *marks = (GridMark *)slot[SLOT_MARKS] + at, *own = marks + kind * count;
        for (int other = MARK_WRITE; other <= MARK_ATOMIC; other++) {
            if (!(kinds >> other & 1) || (other == kind && (kind != MARK_WRITE || repeats))) continue;
            if (rivals(marks + other * count, thread, is_shared))
                return kind == MARK_READ    ? GRID_FAULT_READS_WRITTEN
                       : other == MARK_READ ? GRID_FAULT_WRITES_READ
                                            : GRID_FAULT_WRITES_WRITTEN;
        }
        const unsigned lanes = rivals(own, thread, is_shared);
        const int warp = lanes == ~0u ? -1 : (int)(thread / GRID_WARP);
        if (!lanes || own->time >= times.block)
            *own = (GridMark){times.now, warp, lanes | 1u << thread % GRID_WARP};
    }
    return 0;
}
#else
#define BEGIN_BLOCK
#define PASS_BARRIER
#define pass_warp_barrier(first, lanes)
#endif
