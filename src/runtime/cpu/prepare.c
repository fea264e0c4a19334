/* Cutting a pair list into tiles, and filling the arrays that kernels read. */
#include <math.h>
#include <string.h>

#include "plan/training.h"
#include "runtime/cpu/cpu.h"

enum {
    /* A tile shares each pass over the weights and tables among its atoms, and should fit the second-level
     * cache. A small system gets smaller tiles, so that several threads have work. */
    LARGEST_TILE = 24,
    SMALLEST_TILE = 6,
    WANTED_TILES = 8,
    TILE_BYTES = 1 << 20,
    /* Weights beyond this size stream from memory for every tile, which costs more than a tile that outgrows
     * the cache. Such a model gets larger and fewer tiles, and twice as large where that leaves enough. */
    HEAVY_WEIGHTS = 8 << 20,
    HEAVY_TILE = 96,
    HEAVY_TILES = 4,
    HEAVY_TILE_BYTES = 16 << 20,
    EXACT_DISCOUNT = 8, /* Exact rows are read in order, so they may go beyond that cache. */
    /* A strip should fit that cache too, but needs enough pairs to pay for a pass over the weights. */
    STRIP_BYTES = 512 << 10,
    STRIP_PAIRS = 48,
    SORT_BINS = 128
};

/* Pairs are pruned before any list but theirs exists. */
static bool has_lists(const CpuState *state) { return state->program == plan_program(state->code->plan, 0); }

/* Where an atom's rows of one of the centres' lists begin. */
static long first_row(const CpuState *state, int list, size_t atom) {
    return state->rows[center_lists[list].domain]
               ? ((const int32_t *)state->arrays[center_lists[list].starts])[atom]
               : 0;
}

/* What the lists of some atoms take in the buffers of a scope. */
static size_t list_bytes(const CpuState *state, int scope, size_t first, size_t end) {
    size_t reals = 0;
    for (int list = 0; list < LIST_COUNT; list++)
        reals += (size_t)(first_row(state, list, end) - first_row(state, list, first)) *
                 state->program->region[scope][center_lists[list].domain];
    return reals * plan_real_size(state->code->plan);
}

static size_t tile_bytes(const CpuState *state, size_t first, size_t end) {
    size_t exact = state->code->interval_count
                       ? 0
                       : state->program->region[SCOPE_TILE][ROWS_EXACT] / EXACT_DISCOUNT,
           pairs = (size_t)(state->pairs.offsets[end] - state->pairs.offsets[first]);
    return pairs * (1 + exact) * plan_real_size(state->code->plan) +
           list_bytes(state, SCOPE_TILE, first, end) + list_bytes(state, SCOPE_DIRECTED, first, end);
}

static void take_atoms(const CpuState *state, Tile *tile, size_t first, size_t end) {
    tile->begin[DOMAIN_ATOMS] = (long)first;
    tile->end[DOMAIN_ATOMS] = (long)end;
    for (int list = 0; list < LIST_COUNT; list++) {
        tile->begin[center_lists[list].domain] = first_row(state, list, first);
        tile->end[center_lists[list].domain] = first_row(state, list, end);
    }
}

bool cpu_next_strip(const CpuState *state, const Tile *tile, Tile *strip) {
    const int32_t *offsets =
        state->arrays[state->rows[DOMAIN_KEPT] ? ARRAY_KEPT_OFFSETS : ARRAY_CENTER_OFFSETS];
    size_t first = (size_t)strip->end[DOMAIN_ATOMS], end = first;
    while (end < (size_t)tile->end[DOMAIN_ATOMS] &&
           (offsets[end] - offsets[first] < STRIP_PAIRS ||
            list_bytes(state, SCOPE_STRIP, first, end + 1) <= STRIP_BYTES))
        end++;
    take_atoms(state, strip, first, end);
    return end > first;
}

static size_t clamp(size_t size, size_t largest) {
    return size < SMALLEST_TILE ? SMALLEST_TILE : size > largest ? largest : size;
}

static size_t tile_atoms(size_t atoms, bool heavy) {
    if (!heavy) return clamp(atoms / WANTED_TILES / SMALLEST_TILE * SMALLEST_TILE, LARGEST_TILE);
    /* Rounded up, since a few atoms left over would cost a whole pass over the weights. */
    size_t few = clamp((atoms + HEAVY_TILES - 1) / HEAVY_TILES, HEAVY_TILE),
           many = clamp((atoms + WANTED_TILES - 1) / WANTED_TILES, (size_t)2 * HEAVY_TILE);
    return few > many ? few : many;
}

/* Counts the tiles, and writes them if `tiles` is not NULL. */
static size_t cut_tiles(const CpuState *state, size_t atoms, Tile *tiles) {
    const Plan *plan = state->code->plan;
    bool heavy = plan->weight_reals * plan_real_size(plan) > HEAVY_WEIGHTS;
    /* Each tile passes over the whole gradient by the weights too. */
    bool deposits = plan_has_deposits(plan);
    size_t size = tile_atoms(atoms, heavy), room = heavy || deposits ? HEAVY_TILE_BYTES : TILE_BYTES,
           count = 0;
    for (size_t first = 0, end; first < atoms; first = end, count++) {
        for (end = first + 1; end < atoms && end < first + size; end++)
            if (tile_bytes(state, first, end + 1) > room) break;
        if (!tiles) continue;
        tiles[count] = (Tile){.end[DOMAIN_SYSTEMS] = !count};
        take_atoms(state, &tiles[count], first, end);
    }
    return count;
}

/* Orders a centre's pairs by their length, roughly and stably, so that they walk through the tables. */
static void sort_pairs(const CpuState *state, size_t first, size_t count, double *lengths) {
    int32_t *order = (int32_t *)state->arrays[EXTRA_ORDER] + first;
    double scale = (SORT_BINS - 1) / state->code->plan->cutoff;
    uint32_t starts[SORT_BINS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        const double *vector = state->pairs.vectors[first + i];
        lengths[i] = sqrt(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]);
        starts[(int)(lengths[i] * scale) + 1]++;
    }
    for (int bin = 1; bin < SORT_BINS; bin++) starts[bin] += starts[bin - 1];
    for (size_t i = 0; i < count; i++) order[starts[(int)(lengths[i] * scale)]++] = (int32_t)(first + i);
}

static const PlanInterval *find_interval(const CpuCode *code, double length) {
    if (!code->interval_count || length < code->intervals[0].start) return NULL;
    size_t interval = code->buckets[(int)(length * ((CPU_BUCKETS - 1) / code->plan->cutoff))];
    /* No predictor can learn the first step, so it takes no branch. */
    if (interval + 1 < code->interval_count) interval += code->intervals[interval + 1].start <= length;
    while (interval + 1 < code->interval_count && code->intervals[interval + 1].start <= length) interval++;
    return code->intervals[interval].verified ? &code->intervals[interval] : NULL;
}

/* Whether the tables of the pair's couple cover the interval. */
static bool find_couple(const CpuState *state, Tile *tile, size_t pair, const int32_t species[2],
                        const PlanInterval *interval) {
    const CpuCode *code = state->code;
    const int32_t *words = state->couples->words.data;
    long couple = (long)species[0] * code->plan->element_count + species[1];
    int32_t number = ((int32_t *)state->arrays[ARRAY_COUPLES])[pair] = words[couple];
    if (number == COUPLE_UNMET && !tile->unmet) tile->unmet = couple + 1;
    return number >= 0 && words[couples_count(code->plan) + (size_t)number * code->interval_count +
                                (size_t)(interval - code->intervals)];
}

/* An exact pair, which has no interval, picks its row of each order. */
static inline __attribute__((always_inline)) void store_weights(const CpuState *state, size_t pair,
                                                                const PlanInterval *interval, double length,
                                                                SplineShape shape) {
    double weights[SPLINE_MOST_ORDERS][SPLINE_MOST_SUPPORT];
    if (interval) plan_spline_weights(interval, shape.support, length, weights);
    size_t at = pair * shape.orders * shape.support;
#pragma GCC unroll 3
    for (size_t order = 0; order < shape.orders; order++)
#pragma GCC unroll 8
        for (size_t i = 0; i < shape.support; i++, at++) {
            double weight = interval ? weights[order][i] : i == order;
            if (shape.real_size == sizeof(float))
                ((float *)state->arrays[ARRAY_SPLINE_WEIGHTS])[at] = (float)weight;
            else
                ((double *)state->arrays[ARRAY_SPLINE_WEIGHTS])[at] = weight;
        }
}

static void locate(const CpuState *state, Tile *tile, size_t pair, double length) {
    const PlanInterval *interval = find_interval(state->code, length);
    const int32_t *by_atom = state->arrays[ARRAY_SPECIES], *neighbors = state->arrays[ARRAY_NEIGHBORS];
    const int32_t species[2] = {by_atom[state->pairs.centers[pair]], by_atom[neighbors[pair]]};
    if (interval && state->code->plan->couple_reals &&
        !(state->couples && find_couple(state, tile, pair, species, interval)))
        interval = NULL;

    int32_t *rows = state->arrays[ARRAY_SPLINE_ROWS];
    if (interval) {
        rows[pair] = (int32_t)interval->row;
    } else {
        size_t sample = (size_t)(tile->begin[DOMAIN_PAIRS] + tile->end[ROWS_EXACT]);
        plan_put(state->code->plan, state->arrays[ARRAY_SAMPLES], sample, length);
        for (int end = 0; end < 2; end++)
            ((int32_t *)state->arrays[ARRAY_SAMPLE_CENTERS + end])[sample] = species[end];
        rows[pair] = ~(int32_t)tile->end[ROWS_EXACT]++;
    }
    if (!state->code->interval_count) return;
    /* The usual shapes are spelled out, so that their loops unroll. */
    SplineShape shape = plan_spline_shape(state->code->plan);
    if (shape.support == 4)
        store_weights(state, pair, interval, length, (SplineShape){sizeof(float), SPLINE_ORDERS, 4});
    else if (shape.support == 5)
        store_weights(state, pair, interval, length, (SplineShape){sizeof(float), SPLINE_ORDERS, 5});
    else
        store_weights(state, pair, interval, length, shape);
}

static void prepare_tile(void *context, size_t number, int thread) {
    const CpuState *state = context;
    const Plan *plan = state->code->plan;
    const Pairs *pairs = &state->pairs;
    Tile *tile = &state->tiles[number];
    double *lengths = state->workers[thread].keys.data;
    const int32_t *order = state->arrays[EXTRA_ORDER];
    int32_t *neighbors = state->arrays[ARRAY_NEIGHBORS];
    bool splines = plan->sections[SECTION_TABLES].size && has_lists(state);
    for (long atom = tile->begin[DOMAIN_ATOMS]; atom < tile->end[DOMAIN_ATOMS]; atom++) {
        size_t first = (size_t)pairs->offsets[atom], end = (size_t)pairs->offsets[atom + 1];
        sort_pairs(state, first, end - first, lengths);
        for (size_t pair = first; pair < end; pair++) {
            neighbors[pair] = pairs->neighbors[order[pair]];
            for (size_t axis = 0; axis < 3; axis++)
                plan_put(plan, state->arrays[ARRAY_VECTORS], 3 * pair + axis,
                         pairs->vectors[order[pair]][axis]);
            if (splines) locate(state, tile, pair, lengths[(size_t)order[pair] - first]);
        }
        ((int32_t *)state->arrays[ARRAY_SYSTEMS])[atom] = 0;
        plan_put(plan, state->arrays[ARRAY_OWNED], (size_t)atom, (size_t)atom < state->owned);
    }
    cpu_number_partials(state, tile, thread);
    if (has_lists(state)) cpu_fill_lists(state, tile);
}

/* Makes room for the arrays that the plan describes. Those that are filled already have it, and stay as they
 * are. */
static gradyn_status reserve(CpuState *state, gradyn_error *error) {
    const Plan *plan = state->code->plan;
    size_t pairs = state->pairs.count;
    gradyn_status status = cpu_reserve(state, EXTRA_ORDER, pairs, sizeof(int32_t), error);
    if (!status)
        status = cpu_reserve(state, EXTRA_ROWS, plan->arrays[ARRAY_REVERSE].use ? pairs : 0, sizeof(int32_t),
                             error);
    for (int array = 0; !status && array < ARRAY_FIRST_FREE; array++) {
        const PlanArray *described = &plan->arrays[array];
        if (!described->use || described->directed || array == ARRAY_CENTERS) continue;
        status = cpu_reserve(state, array, plan_array_items(described, state->rows),
                             plan_is_real(described) ? plan_real_size(plan) : sizeof(int32_t), error);
        if (!status && described->use == USE_OFFSETS) *(int32_t *)state->arrays[array] = 0;
    }
    for (int i = 0; !status && i < pool_threads(state->pool); i++)
        status = block_reserve(&state->workers[i].keys, GRADYN_MAX_NEIGHBORS, sizeof(double), &state->tally,
                               error);
    return status;
}

/* Fills the tables of a couple from each tile that lacks one. Sets `*again` if there was any. */
static gradyn_status meet_couples(CpuState *state, bool *again, gradyn_error *error) {
    gradyn_status status = GRADYN_OK;
    *again = false;
    for (const Tile *tile = state->tiles; !status && tile < state->tiles + state->tile_count; tile++) {
        *again |= tile->unmet > 0;
        if (tile->unmet && ((const int32_t *)state->couples->words.data)[tile->unmet - 1] == COUPLE_UNMET)
            status = couples_fill(state->couples, (size_t)tile->unmet - 1, error);
    }
    state->arrays[ARRAY_COUPLE_TABLES] = state->couples->reals.data;
    return status;
}

gradyn_status cpu_prepare(CpuState *state, size_t computed, gradyn_error *error) {
    memset(state->rows, 0, sizeof state->rows);
    state->rows[DOMAIN_ATOMS] = state->pairs.atoms;
    state->rows[DOMAIN_PAIRS] = state->pairs.count;
    state->rows[DOMAIN_SYSTEMS] = 1;
    state->directions = 0;
    /* Kernels only read these. Sorting within a centre leaves the centres and offsets as they are. */
    state->arrays[ARRAY_CENTERS] = (void *)state->pairs.centers;
    state->arrays[ARRAY_CENTER_OFFSETS] = (void *)state->pairs.offsets;
    gradyn_status status = has_lists(state) ? cpu_count_lists(state, error) : GRADYN_OK;
    if (status || (status = reserve(state, error)) ||
        (status = cpu_reserve_tiles(state, cut_tiles(state, computed, NULL), error)))
        return status;
    bool again = false;
    do {
        cut_tiles(state, computed, state->tiles);
        pool_run(state->pool, state->tile_count, prepare_tile, state);
        if (state->couples && (status = meet_couples(state, &again, error))) return status;
    } while (again);
    return has_lists(state) && state->code->plan->arrays[ARRAY_REVERSE].use ? cpu_link_reverse(state, error)
                                                                            : GRADYN_OK;
}
