/* Cutting a pair list into tiles, and filling the arrays that kernels read. */
#include <math.h>

#include "device/cpu.h"

enum {
    /* A tile shares each pass over the weights and tables among its atoms, and should fit the second-level
     * cache. A small system gets smaller tiles, so that several threads have work. */
    LARGEST_TILE = 24,
    SMALLEST_TILE = 6,
    WANTED_TILES = 8,
    TILE_PAIR_BYTES = 8 << 20,
    SORT_BINS = 256
};

static size_t most_pairs_in_tile(const Workspace *workspace) {
    const Plan *plan = workspace->loaded->plan;
    const uint32_t *region = plan_program(plan, 0)->region[SCOPE_TILE];
    size_t reals = region[DOMAIN_PAIRS] + (workspace->loaded->interval_count ? 0 : region[ROWS_EXACT]);
    return TILE_PAIR_BYTES / ((reals + 1) * plan_real_size(plan));
}

/* Counts the tiles, and writes them if `tiles` is not NULL. */
static size_t cut_tiles(const Workspace *workspace, Tile *tiles) {
    const Pairs *pairs = &workspace->pairs;
    size_t size = pairs->atoms / WANTED_TILES / SMALLEST_TILE * SMALLEST_TILE, count = 0,
           most = most_pairs_in_tile(workspace);
    size = size < SMALLEST_TILE ? SMALLEST_TILE : size > LARGEST_TILE ? LARGEST_TILE : size;
    for (size_t first = 0, end; first < pairs->atoms; first = end, count++) {
        for (end = first + 1; end < pairs->atoms && end < first + size; end++)
            if ((size_t)(pairs->offsets[end + 1] - pairs->offsets[first]) > most) break;
        if (!tiles) continue;
        Tile *tile = &tiles[count];
        *tile = (Tile){.begin = {[DOMAIN_ATOMS] = (long)first, [DOMAIN_PAIRS] = pairs->offsets[first]},
                       .end = {[DOMAIN_ATOMS] = (long)end, [DOMAIN_PAIRS] = pairs->offsets[end]}};
        tile->end[DOMAIN_SYSTEMS] = !count;
        tile->end[ROWS_SLOTS + ARRAY_SYSTEMS] = 1;
    }
    return count;
}

static inline void put(void *array, size_t at, double number, bool wide) {
    if (wide)
        ((double *)array)[at] = number;
    else
        ((float *)array)[at] = (float)number;
}

/* Orders a centre's pairs by their length, roughly and stably, so that they walk through the tables. */
static void sort_pairs(const Workspace *workspace, size_t first, size_t count, double *lengths) {
    int32_t *order = (int32_t *)workspace->arrays[EXTRA_ORDER] + first;
    double scale = (SORT_BINS - 1) / workspace->loaded->plan->cutoff;
    uint32_t starts[SORT_BINS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        const double *vector = workspace->pairs.vectors[first + i];
        lengths[i] = sqrt(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]);
        starts[(int)(lengths[i] * scale) + 1]++;
    }
    for (int bin = 1; bin < SORT_BINS; bin++) starts[bin] += starts[bin - 1];
    for (size_t i = 0; i < count; i++) order[starts[(int)(lengths[i] * scale)]++] = (int32_t)(first + i);
}

static const PlanInterval *find_interval(const Loaded *loaded, double length) {
    if (!loaded->interval_count || length < loaded->intervals[0].start) return NULL;
    size_t interval = loaded->buckets[(int)(length * ((CPU_BUCKETS - 1) / loaded->plan->cutoff))];
    while (interval + 1 < loaded->interval_count && loaded->intervals[interval + 1].start <= length)
        interval++;
    return loaded->intervals[interval].verified ? &loaded->intervals[interval] : NULL;
}

static void locate(const Workspace *workspace, Tile *tile, size_t pair, double length, bool wide) {
    const PlanInterval *interval = find_interval(workspace->loaded, length);
    double weights[SPLINE_ORDERS][SPLINE_SUPPORT] = {{1}, {0, 1}};
    int32_t *rows = workspace->arrays[ARRAY_SPLINE_ROWS];
    if (interval) {
        rows[pair] = (int32_t)interval->row;
        plan_spline_weights(interval, length, weights);
    } else {
        put(workspace->arrays[ARRAY_SAMPLES], (size_t)(tile->begin[DOMAIN_PAIRS] + tile->end[ROWS_EXACT]),
            length, wide);
        rows[pair] = ~(int32_t)tile->end[ROWS_EXACT]++;
    }
    float(*stored)[SPLINE_ORDERS][SPLINE_SUPPORT] = workspace->arrays[ARRAY_SPLINE_WEIGHTS];
    for (int order = 0; workspace->loaded->interval_count && order < SPLINE_ORDERS; order++)
        for (int i = 0; i < SPLINE_SUPPORT; i++) stored[pair][order][i] = (float)weights[order][i];
}

/* Numbers the distinct neighbours of a tile. `marks` is by atom, and may hold anything beforehand. */
static void assign_slots(const Workspace *workspace, Tile *tile, uint32_t *marks) {
    const int32_t *neighbors = workspace->arrays[ARRAY_NEIGHBORS];
    int32_t *slots = workspace->arrays[ARRAY_NEIGHBOR_SLOTS];
    int32_t *targets = (int32_t *)workspace->arrays[EXTRA_TARGETS] + tile->begin[DOMAIN_PAIRS];
    for (long pair = tile->begin[DOMAIN_PAIRS]; pair < tile->end[DOMAIN_PAIRS]; pair++)
        marks[neighbors[pair]] = UINT32_MAX;
    uint32_t count = 0;
    for (long pair = tile->begin[DOMAIN_PAIRS]; pair < tile->end[DOMAIN_PAIRS]; pair++) {
        int32_t atom = neighbors[pair];
        if (marks[atom] == UINT32_MAX) targets[marks[atom] = count++] = atom;
        slots[pair] = (int32_t)marks[atom];
    }
    tile->end[ROWS_SLOTS + ARRAY_NEIGHBORS] = count;
}

static void prepare_tile(void *context, size_t number, int thread) {
    const Workspace *workspace = context;
    const Plan *plan = workspace->loaded->plan;
    const Pairs *pairs = &workspace->pairs;
    Tile *tile = &workspace->tiles[number];
    double *lengths = workspace->workers[thread].keys.data;
    const int32_t *order = workspace->arrays[EXTRA_ORDER];
    int32_t *neighbors = workspace->arrays[ARRAY_NEIGHBORS];
    bool wide = plan->precision == GRADYN_FLOAT64, splines = plan->sections[SECTION_TABLES].size;
    for (long atom = tile->begin[DOMAIN_ATOMS]; atom < tile->end[DOMAIN_ATOMS]; atom++) {
        size_t first = (size_t)pairs->offsets[atom], end = (size_t)pairs->offsets[atom + 1];
        sort_pairs(workspace, first, end - first, lengths);
        for (size_t pair = first; pair < end; pair++) {
            neighbors[pair] = pairs->neighbors[order[pair]];
            for (size_t axis = 0; axis < 3; axis++)
                put(workspace->arrays[ARRAY_VECTORS], 3 * pair + axis, pairs->vectors[order[pair]][axis],
                    wide);
            if (splines) locate(workspace, tile, pair, lengths[(size_t)order[pair] - first], wide);
        }
        ((int32_t *)workspace->arrays[ARRAY_SYSTEMS])[atom] = 0;
    }
    assign_slots(workspace, tile, workspace->workers[thread].marks.data);
}

static gradyn_status reserve(Workspace *workspace, gradyn_error *error) {
    const Pairs *pairs = &workspace->pairs;
    size_t real = plan_real_size(workspace->loaded->plan), index = sizeof(int32_t);
    size_t weights = workspace->loaded->interval_count ? real * SPLINE_ORDERS * SPLINE_SUPPORT : 0;
    const size_t by_atom[EXTRA_COUNT] = {[ARRAY_SYSTEMS] = index, [ARRAY_ENERGIES] = real};
    const size_t by_pair[EXTRA_COUNT] = {[ARRAY_NEIGHBORS] = index,        [ARRAY_NEIGHBOR_SLOTS] = index,
                                         [ARRAY_VECTORS] = 3 * real,       [ARRAY_SPLINE_ROWS] = index,
                                         [ARRAY_SPLINE_WEIGHTS] = weights, [ARRAY_GRADIENTS] = 3 * real,
                                         [ARRAY_SAMPLES] = real,           [EXTRA_ORDER] = index,
                                         [EXTRA_TARGETS] = index};
    gradyn_status status =
        block_reserve(&workspace->tile_block, workspace->tile_count, sizeof(Tile), &workspace->tally, error);
    for (int i = 0; !status && i < EXTRA_COUNT; i++) {
        status = block_reserve(&workspace->blocks[i], by_atom[i] * pairs->atoms + by_pair[i] * pairs->count,
                               1, &workspace->tally, error);
        workspace->arrays[i] = workspace->blocks[i].data;
    }
    for (int i = 0; !status && i < pool_threads(workspace->pool); i++) {
        Worker *worker = &workspace->workers[i];
        status = block_reserve(&worker->keys, GRADYN_MAX_NEIGHBORS, sizeof(double), &workspace->tally, error);
        if (!status)
            status = block_reserve(&worker->marks, pairs->atoms, sizeof(uint32_t), &workspace->tally, error);
    }
    return status;
}

gradyn_status cpu_prepare(Workspace *workspace, const int32_t *species, gradyn_error *error) {
    workspace->tile_count = cut_tiles(workspace, NULL);
    gradyn_status status = reserve(workspace, error);
    if (status) return status;
    workspace->tiles = workspace->tile_block.data;
    cut_tiles(workspace, workspace->tiles);
    /* Kernels only read these. Sorting within a centre leaves the centres and offsets as they are. */
    workspace->arrays[ARRAY_SPECIES] = (void *)species;
    workspace->arrays[ARRAY_CENTERS] = (void *)workspace->pairs.centers;
    workspace->arrays[ARRAY_CENTER_OFFSETS] = (void *)workspace->pairs.offsets;
    workspace->arrays[ARRAY_SYSTEM_SLOTS] = workspace->arrays[ARRAY_SYSTEMS];
    pool_run(workspace->pool, workspace->tile_count, prepare_tile, workspace);
    return GRADYN_OK;
}
