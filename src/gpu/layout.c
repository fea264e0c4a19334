/* Cutting a batch into tiles that fit a GPU's memory, and placing the buffers in the heap. */
#include <string.h>

#include "gpu/gpu.h"

enum {
    ROW_MULTIPLE = GPU_TEAM, /* Aligns every buffer to a team's read. */
    /* The exact programs are dozens of launches, so they are dropped after so many steps with no work. */
    PATIENCE = 100
};

/* One tile of this size fills any GPU. */
#define LARGEST_TILE_BYTES ((size_t)4 << 30)

static size_t round_up(size_t rows) { return (rows + ROW_MULTIPLE - 1) / ROW_MULTIPLE * ROW_MULTIPLE; }
static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

static size_t rows_of(const Sizes *sizes, uint32_t scope, uint32_t set) {
    switch (set) {
    case DOMAIN_ATOMS: return round_up(scope == SCOPE_TILE ? sizes->tile_atoms : sizes->atoms);
    case DOMAIN_PAIRS: return round_up(scope == SCOPE_TILE ? sizes->tile_pair_room : sizes->pair_room);
    case DOMAIN_SYSTEMS: return round_up(sizes->systems);
    case DOMAIN_SAMPLES:
    case ROWS_EXACT: return round_up(sizes->exact_room);
    default: return 0;
    }
}

/* The programs of the tables run one at a time, and share the region of samples. */
static size_t region_reals(const Plan *plan, const Sizes *sizes, uint32_t scope, uint32_t set) {
    size_t width = 0;
    for (size_t i = 0; i < PLAN_COUNT(plan, SECTION_PROGRAMS, PlanProgram); i++)
        width = larger(width, plan_program(plan, i)->region[scope][set]);
    return width * rows_of(sizes, scope, set);
}

static size_t tile_bytes(const Plan *plan, const Sizes *sizes) {
    size_t reals = 0;
    for (uint32_t set = 0; set < ROW_SETS; set++) reals += region_reals(plan, sizes, SCOPE_TILE, set);
    return reals * plan_real_size(plan);
}

/* Halves the tiles until one fits the budget. Pairs are taken to be spread evenly until a report says more.
 */
static void choose_tiles(const Workspace *workspace, Sizes *sizes) {
    const Plan *plan = workspace->loaded->plan;
    const DeviceFacts *facts = &workspace->loaded->facts;
    size_t budget =
        smaller(LARGEST_TILE_BYTES, smaller(facts->memory_bytes / 8, facts->largest_allocation / 2));
    bool all_exact = plan->sections[SECTION_TABLES].size && !plan->sections[SECTION_INTERVALS].size;
    const Sizes *last = &workspace->sizes;
    for (sizes->tile_atoms = sizes->atoms;; sizes->tile_atoms = (sizes->tile_atoms + 1) / 2) {
        size_t even = sizes->pair_room * sizes->tile_atoms / sizes->atoms;
        size_t seen = sizes->tile_atoms >= last->tile_atoms ? workspace->most_tile_pairs : 0;
        sizes->tile_pair_room = smaller(sizes->pair_room, larger(even, seen));
        sizes->exact_room =
            smaller(sizes->tile_pair_room, all_exact ? SIZE_MAX : workspace->most_exact_pairs);
        if (sizes->tile_atoms == 1 ||
            (tile_bytes(plan, sizes) <= budget && sizes->tile_atoms <= workspace->largest_tile))
            return;
    }
}

/* Returns the heap's size, in reals. */
static size_t place_buffers(const Workspace *workspace) {
    const Plan *plan = workspace->loaded->plan;
    const Sizes *sizes = &workspace->sizes;
    size_t splines = plan->sections[SECTION_TABLES].size != 0,
           tables = plan->sections[SECTION_INTERVALS].size != 0;
    const size_t by_pair[ARRAY_COUNT] = {[ARRAY_VECTORS] = 3,
                                         [ARRAY_SPLINE_WEIGHTS] = tables * SPLINE_ORDERS * SPLINE_SUPPORT,
                                         [ARRAY_GRADIENTS] = 3,
                                         [ARRAY_SAMPLES] = splines};
    size_t next = 0, regions[SCOPE_COUNT][ROW_SETS];
    for (int array = 0; array < ARRAY_COUNT; array++) {
        /* A tile's samples begin at its first pair. */
        workspace->placements[array] = (Placement){(int64_t)next, DOMAIN_PAIRS, array == ARRAY_SAMPLES};
        next +=
            array == ARRAY_ENERGIES ? round_up(sizes->atoms) : by_pair[array] * round_up(sizes->pair_room);
    }
    for (uint32_t scope = 0; scope < SCOPE_COUNT; scope++)
        for (uint32_t set = 0; set < ROW_SETS; set++) {
            regions[scope][set] = next;
            next += region_reals(plan, sizes, scope, set);
        }
    const PlanBuffer *buffer = plan_section(plan, SECTION_BUFFERS);
    for (size_t i = ARRAY_COUNT; i < workspace->buffer_count; i++, buffer++)
        workspace->placements[i] =
            (Placement){(int64_t)(regions[buffer->scope][buffer->rows] +
                                  buffer->offset * rows_of(sizes, buffer->scope, buffer->rows)),
                        buffer->rows, buffer->scope == SCOPE_TILE ? -(int64_t)buffer->stride : 0};
    return next;
}

void gpu_lay_out(Workspace *workspace, size_t atoms, size_t systems, bool searches) {
    Queue *queue = &workspace->queue;
    if (queue->error.status) return;
    Sizes sizes = {.atoms = atoms,
                   .systems = systems,
                   .pair_room = search_pairs(workspace->search)->capacity,
                   .searches = searches};
    if (atoms != workspace->sizes.atoms) {
        workspace->most_tile_pairs = 0;
        workspace->largest_tile = SIZE_MAX;
    }
    choose_tiles(workspace, &sizes);
    if (!memcmp(&sizes, &workspace->sizes, sizeof sizes)) return;
    if (sizes.tile_atoms < workspace->sizes.tile_atoms) workspace->most_tile_pairs = 0;
    /* An earlier upload may still be reading the placements. */
    if (queue_wait(queue)) return;
    workspace->sizes = sizes;
    workspace->largest_tile = sizes.tile_atoms < atoms ? sizes.tile_atoms : SIZE_MAX;
    queue->changed = true;

    size_t tiles = gpu_tiles(&sizes), buffers = workspace->buffer_count;
    const size_t needs[OWN_COUNT][2] = {
        [OWN_NUMBERS] = {atoms, sizeof(int32_t)},
        [OWN_POSITIONS] = {atoms, 3 * sizeof(double)},
        [OWN_SPECIES] = {atoms, sizeof(int32_t)},
        [OWN_SPLINE_ROWS] = {sizes.pair_room, sizeof(int32_t)},
        [OWN_HEAP] = {place_buffers(workspace), plan_real_size(workspace->loaded->plan)},
        [OWN_PLACEMENTS] = {buffers, sizeof(Placement)},
        [OWN_FRAMES] = {tiles * gpu_frame_words(workspace), sizeof(int64_t)},
        [OWN_REPORT] = {REPORT_WORDS + tiles, sizeof(int32_t)},
        [OWN_ENERGIES] = {atoms, sizeof(double)},
        [OWN_FORCES] = {atoms, 3 * sizeof(double)},
        [OWN_VIRIALS] = {atoms, 9 * sizeof(double)},
        [OWN_TOTALS] = {systems, GPU_SYSTEM_TOTALS * sizeof(double)},
    };
    for (int i = 0; i < OWN_COUNT; i++) queue_reserve(queue, &workspace->own[i], needs[i][0], needs[i][1]);
    queue_upload(queue, workspace->own[OWN_PLACEMENTS], workspace->placements, buffers * sizeof(Placement));
}

bool gpu_learn(Workspace *workspace) {
    size_t pairs = (size_t)workspace->report[REPORT_TILE_PAIRS],
           exact = (size_t)workspace->report[REPORT_EXACT_PAIRS];
    bool crowded = pairs > workspace->sizes.tile_pair_room,
         short_of_exact = exact > workspace->sizes.exact_room;
    if (crowded) workspace->most_tile_pairs = pairs + pairs / 8;
    if (short_of_exact)
        workspace->most_exact_pairs = larger(workspace->most_exact_pairs, round_up(2 * exact));
    workspace->steps_without_exact = exact ? 0 : workspace->steps_without_exact + 1;
    if (workspace->steps_without_exact == PATIENCE) workspace->most_exact_pairs = 0;
    return crowded || short_of_exact;
}
