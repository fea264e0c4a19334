/* What the code of a flow uses on every device, and how the threads of a block take turns.
 *
 * A thread runs until it has to wait, leaves what it will need in scratch memory, and notes its *site*. When
 * all have had their turn, the warps are settled: lanes that wait at the same site exchange their values and
 * go on. If none can, all threads must stand at the same barrier, or have ended. */
#define OPEN_FRAME                                                                                           \
    const int size_x = frame[FRAME_BLOCK_SIZE], size_y = frame[FRAME_BLOCK_SIZE + 1],                        \
              size_z = frame[FRAME_BLOCK_SIZE + 2], grid_x = frame[FRAME_GRID_SIZE],                         \
              grid_y = frame[FRAME_GRID_SIZE + 1], grid_z = frame[FRAME_GRID_SIZE + 2];                      \
    const long threads = frame[FRAME_THREADS]
#define BLOCK_INDICES                                                                                        \
    const int block_x = block % grid_x, block_y = block / grid_x % grid_y, block_z = block / grid_x / grid_y
#define THREAD_INDICES                                                                                       \
    const int thread_x = size_x == threads ? (int)thread : (int)thread % size_x,                             \
              thread_y = size_x == threads ? 0 : (int)thread / size_x % size_y,                              \
              thread_z = size_z == 1 ? 0 : (int)thread / size_x / size_y
#define SLOT(number) (frame + FRAME_SLOTS + SLOT_WORDS * (number))

#define REINTERPRET(To, From)                                                                                \
    FUNCTION To From##_as_##To(From from) {                                                                  \
        union {                                                                                              \
            From from;                                                                                       \
            To to;                                                                                           \
        } both;                                                                                              \
        both.from = from;                                                                                    \
        return both.to;                                                                                      \
    }
REINTERPRET(float, int)
REINTERPRET(int, float)
REINTERPRET(double, long)
REINTERPRET(long, double)

COLD void report(GLOBAL GridFault *fault, int kind, int place, int slot, long offset, long thread,
                 long block) {
    if (!(IS_FIRST_FAULT(fault))) return;
    fault->kind = kind;
    fault->place = place;
    fault->slot = slot;
    fault->offset = offset;
    fault->thread = thread;
    fault->block = block;
}

#define FAIL_IF(condition, kind, place, slot, offset)                                                        \
    if (condition) {                                                                                         \
        report(fault, kind, place, slot, offset, thread, block);                                             \
        STOP;                                                                                                \
    }

#if WAITS
enum { RUNS, HAS_ENDED, HAS_FAILED, AT_BARRIER, AT_WARP_BARRIER, AT_BALLOT, AT_SHUFFLE, AT_UNSHUFFLE };
/* What a warp's summary is, unless all its lanes stand at the barrier with that site. The lowest counts. */
enum { WARP_FAILED = -3, WARP_GOES_ON, WARP_STUCK, WARP_ENDED };

#define STOP                                                                                                 \
    self->state = HAS_FAILED;                                                                                \
    goto next

FUNCTION int exchange(GLOBAL GridWaiting *lanes, unsigned group, int state, GLOBAL GridFault *fault,
                      long first, long block) {
    unsigned votes = 0;
    for (int i = 0; state != AT_SHUFFLE && i < GRID_WARP; i++)
        if (group >> i & 1) votes |= (unsigned)(lanes[i].bits & 1) << i, lanes[i].got_real = 0;
    for (int i = 0; i < GRID_WARP; i++) {
        if (!(group >> i & 1)) continue;
        const int other = lanes[i].lane & (GRID_WARP - 1);
        lanes[i].state = RUNS;
        lanes[i].got_bits = votes;
        if (state >= AT_SHUFFLE && !(group >> other & 1)) {
            report(fault, GRID_FAULT_LANE, lanes[i].place, 0, other, first + i, block);
            return WARP_FAILED;
        }
        if (state == AT_SHUFFLE) lanes[i].got_bits = lanes[other].bits, lanes[i].got_real = lanes[other].real;
        if (state == AT_UNSHUFFLE) lanes[other].got_real += lanes[i].real;
    }
    if (state == AT_WARP_BARRIER) {
        pass_warp_barrier(first, group);
    }
    return WARP_GOES_ON;
}

FUNCTION int join_summaries(int a, int b) {
    return a == b ? a : a < 0 || b < 0 ? (a < b ? a : b) : WARP_STUCK;
}

FUNCTION int settle_warp(GLOBAL GridWaiting *lanes, int count, GLOBAL GridFault *fault, long first,
                         long block) {
    int summary = 0;
    for (int i = 0; i < count; i++) {
        const int state = lanes[i].state, site = lanes[i].site;
        int own = state == AT_BARRIER   ? site
                  : state == HAS_ENDED  ? WARP_ENDED
                  : state == RUNS       ? WARP_GOES_ON
                  : state == HAS_FAILED ? WARP_FAILED
                                        : WARP_STUCK;
        if (state > AT_BARRIER) {
            /* Lanes that have ended need not come. */
            unsigned mask = lanes[i].mask, named = 0, group = 0;
            for (int j = 0; j < count; j++) {
                named |= (unsigned)(lanes[j].state != HAS_ENDED) << j;
                group |= (unsigned)(lanes[j].state == state && lanes[j].site == site && lanes[j].mask == mask)
                         << j;
            }
            named &= mask;
            if ((named >> i & 1) && !(named & ~group))
                own = exchange(lanes, named, state, fault, first, block);
        }
        summary = i ? join_summaries(summary, own) : own;
    }
    return summary;
}

/* Names the first thread that waits in its warp, or else at a barrier. */
COLD void report_stuck(GLOBAL GridWaiting *all, long threads, GLOBAL GridFault *fault, long block) {
    long found = 0;
    for (long i = threads; i-- > 0;)
        if (all[i].state >= AT_BARRIER && all[i].state >= all[found].state) found = i;
    report(fault, all[found].state == AT_BARRIER ? GRID_FAULT_BARRIER : GRID_FAULT_WARP, all[found].place, 0,
           0, found, block);
}

#define OPEN_TURNS                                                                                           \
    DECLARE_SUMMARIES;                                                                                       \
    GLOBAL GridWaiting *const all = (GLOBAL GridWaiting *)scratch;                                           \
    const long warps = (threads + GRID_WARP - 1) / GRID_WARP, thread_bytes = frame[FRAME_THREAD_BYTES];      \
    GLOBAL char *const parts = scratch + frame[FRAME_THREAD_START];                                          \
    int verdict = WARP_ENDED;                                                                                \
    EACH_BLOCK {                                                                                             \
        BLOCK_INDICES;                                                                                       \
        BEGIN_BLOCK;                                                                                         \
        EACH_SHARE(i, threads) all[i].state = RUNS, all[i].site = 0;                                         \
        EACH_SHARE(i, (frame[FRAME_THREAD_START] - frame[FRAME_SHARED_START]) / 8)                           \
        ((GLOBAL long *)(scratch + frame[FRAME_SHARED_START]))[i] = 0;                                       \
        MEET();                                                                                              \
        do {                                                                                                 \
            EACH_SHARE(thread, threads) {                                                                    \
                GLOBAL GridWaiting *const self = all + thread;                                               \
                if (verdict <= 0 && self->state != RUNS) continue;                                           \
                GLOBAL char *const own = parts + thread * thread_bytes;                                      \
                THREAD_INDICES;
#define CLOSE_TURNS                                                                                          \
    }                                                                                                        \
    MEET();                                                                                                  \
    EACH_SHARE(warp, warps) {                                                                                \
        const long first = warp * GRID_WARP, left = threads - first;                                         \
        summaries[warp] =                                                                                    \
            settle_warp(all + first, left < GRID_WARP ? left : GRID_WARP, fault, first, block);              \
    }                                                                                                        \
    MEET();                                                                                                  \
    verdict = summaries[0];                                                                                  \
    for (int warp = 1; warp < warps; warp++) verdict = join_summaries(verdict, summaries[warp]);             \
    if (verdict > 0) {                                                                                       \
        PASS_BARRIER;                                                                                        \
    }                                                                                                        \
    }                                                                                                        \
    while (verdict > 0 || verdict == WARP_GOES_ON)                                                           \
        ;                                                                                                    \
    EACH_SHARE(i, verdict == WARP_STUCK) report_stuck(all, threads, fault, block);                           \
    MEET();                                                                                                  \
    }
#else
#define STOP return
#endif
