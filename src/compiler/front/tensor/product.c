/* The matrix product of entries. Dense constant weights over many lanes become a `linear` node. Anything
 * else, such as a sparse Clebsch-Gordan tensor, is unrolled into its non-zero terms. */
#include <stdlib.h>

#include "compiler/front/tensor/map.h"

enum { FEWEST_LINEAR_LANES = 8 };
static const double LARGEST_CONSTANT_PRODUCT = 4e9;

typedef struct {
    const Lowering *lowering;
    Factor data, weights; /* Or simply the two factors, where neither is known. */
    size_t batches, depth;
} TensorProduct;

static Entry at(const Factor *factor, size_t batch, size_t k, size_t i) {
    return factor->entries[factor->batch[batch] + factor->depth[k] + factor->own[i]];
}

typedef struct {
    bool known; /* Every entry is a constant, or a lookup by `key`. */
    bool learned;
    Value key;
    size_t nonzero;
} FactorCensus;

static FactorCensus census(const TensorProduct *product, const Factor *factor) {
    const Graph *graph = product->lowering->graph;
    FactorCensus found = {.known = true};
    for (size_t batch = 0; batch < product->batches; batch++)
        for (size_t k = 0; k < product->depth; k++)
            for (size_t i = 0; i < factor->count; i++) {
                Entry entry = at(factor, batch, k, i);
                found.nonzero += !entry_is_zero(entry);
                found.learned |= ir_node(graph, entry.value)->learned;
                if (entry_is_fixed(graph, entry)) continue;
                const Node *node = ir_node(graph, entry.value);
                if (!found.key.id && node->op == OP_LOOKUP) found.key = node->args[0];
                found.known &= node->op == OP_LOOKUP && node->args[0].id == found.key.id;
            }
    return found;
}

/* The numbers along the depth, at one of a factor's own positions. Returns a coefficient that they all have,
 * and that is left out of them. */
static double read_depth(const TensorProduct *product, const Factor *factor, size_t batch, size_t i,
                         double *numbers) {
    double common = at(factor, batch, 0, i).coefficient;
    for (size_t k = 0; k < product->depth; k++) {
        Entry entry = at(factor, batch, k, i);
        if (!entry.value.id || entry.coefficient != common) common = 1;
    }
    for (size_t k = 0; k < product->depth; k++) {
        Entry entry = at(factor, batch, k, i);
        entry.coefficient /= common;
        numbers[k] = map_number_of(product->lowering->graph, entry, 0);
    }
    return common;
}

static Entry *multiply_learned(const TensorProduct *product, Entry *results) {
    Arena *arena = product->lowering->arena;
    size_t rows = product->data.count, columns = product->weights.count, depth = product->depth;
    double *row = NEW(arena, double, depth), *sums = NEW(arena, double, columns),
           *factors = NEW(arena, double, columns),
           *weights = arena_allocate(arena, columns, depth * sizeof *weights);
    for (size_t number = 0; number < product->batches * rows; number++) {
        for (size_t column = 0; number % rows == 0 && column < columns; column++)
            factors[column] =
                read_depth(product, &product->weights, number / rows, column, weights + column * depth);
        double factor = read_depth(product, &product->data, number / rows, number % rows, row);
        for (size_t column = 0; column < columns; column++)
            sums[column] = folds_dot(product->lowering->graph->folds, row, weights + column * depth, depth);
        const Entry *entries = map_known(product->lowering, sums, columns);
        for (size_t column = 0; column < columns; column++)
            results[number * columns + column] = entry_scale(entries[column], factor * factors[column]);
    }
    return results;
}

static Entry *multiply_constants(const TensorProduct *product, bool learned) {
    size_t rows = product->data.count, columns = product->weights.count;
    Entry *results = map_new(product->lowering, product->batches * rows * columns);
    if ((double)(product->batches * rows * columns) * (double)product->depth > LARGEST_CONSTANT_PRODUCT)
        REFUSE(product->lowering, "a product of two constants is too large to work out");
    map_charge(product->lowering, product->batches * rows * columns * product->depth / 8);
    if (learned) return multiply_learned(product, results);
    for (size_t row = 0; row < product->batches * rows; row++)
        for (size_t k = 0; k < product->depth; k++) {
            double factor = at(&product->data, row / rows, k, row % rows).coefficient;
            for (size_t column = 0; factor != 0 && column < columns; column++)
                results[row * columns + column].coefficient +=
                    factor * at(&product->weights, row / rows, k, column).coefficient;
        }
    return results;
}

/* Unrolling */

static Entry *unroll(const TensorProduct *product, size_t nonzero_weights) {
    const Lowering *lowering = product->lowering;
    size_t rows = product->data.count, columns = product->weights.count,
           count = product->batches * rows * columns;
    Entry *left = map_new(lowering, rows * nonzero_weights),
          *right = map_new(lowering, rows * nonzero_weights);
    size_t *starts = NEW(lowering->arena, size_t, count + 1), terms = 0, done = 0;
    size_t *column_starts = NEW(lowering->arena, size_t, columns + 1);
    size_t *ks = NEW(lowering->arena, size_t, nonzero_weights);
    for (size_t batch = 0; batch < product->batches; batch++) {
        for (size_t column = 0, found = 0; column < columns; column_starts[++column] = found)
            for (size_t k = 0; k < product->depth; k++)
                if (!entry_is_zero(at(&product->weights, batch, k, column))) ks[found++] = k;
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++) {
                for (size_t i = column_starts[column]; i < column_starts[column + 1]; i++) {
                    left[terms] = at(&product->data, batch, ks[i], row);
                    right[terms++] = at(&product->weights, batch, ks[i], column);
                }
                starts[++done] = terms;
            }
    }
    return map_reduce(lowering, OP_COMBINE,
                      map_apply(lowering, OP_MUL, (const Entry *[]){left, right}, terms), starts, count);
}

/* Dense layers */

/* One non-zero entry of a row of the data, at depth k. These are sorted so that each value's lanes ascend
 * together. */
typedef struct {
    uint32_t input, lane, k;
} Tap;

static int compare_taps(const void *a, const void *b) {
    const Tap *left = a, *right = b;
    if (left->input != right->input) return left->input < right->input ? -1 : 1;
    if (left->lane != right->lane) return left->lane < right->lane ? -1 : 1;
    return (left->k > right->k) - (left->k < right->k);
}

static size_t find_taps(const TensorProduct *product, size_t batch, size_t row, Tap *taps) {
    Interner values = {.arena = product->lowering->arena};
    size_t count = 0;
    for (uint32_t k = 0; k < product->depth; k++) {
        Entry entry = at(&product->data, batch, k, row);
        if (!entry_is_zero(entry))
            taps[count++] = (Tap){intern(&values, &entry.value, sizeof(Value)), entry.lane, k};
    }
    qsort(taps, count, sizeof *taps, compare_taps);
    return count;
}

/* Whether the contraction runs along lanes, or takes many scalars to many lanes. */
static bool suits_linear(const TensorProduct *product, size_t nonzero_weights) {
    size_t rows = product->data.count, columns = product->weights.count, longest = 0;
    if (columns < 2 || nonzero_weights <= product->batches * columns) return false;
    Tap *taps = NEW(product->lowering->arena, Tap, product->depth);
    bool scalars = true;
    for (size_t row = 0; row < product->batches * rows && longest == 0; row++) {
        size_t count = find_taps(product, row / rows, row % rows, taps), run = 0;
        for (size_t i = 0; i < count; i++) {
            Value value = at(&product->data, row / rows, taps[i].k, row % rows).value;
            run = i && taps[i].input == taps[i - 1].input ? run + (taps[i].lane != taps[i - 1].lane) : 1;
            if (value.id && run > longest) longest = run;
            scalars &= ir_width(product->lowering->graph, value) == 1;
        }
    }
    bool dense = 4 * nonzero_weights >= product->batches * product->depth * columns;
    if (scalars) return dense && columns >= FEWEST_LINEAR_LANES;
    return longest > 1 && (longest >= rows * product->batches || (dense && longest >= FEWEST_LINEAR_LANES));
}

/* Adds `factor` times the weights at depth k to one row of each picked matrix. */
static void add_weights(const TensorProduct *product, size_t batch, size_t k, double factor, size_t keys,
                        size_t depth, double *row) {
    const Graph *graph = product->lowering->graph;
    size_t columns = product->weights.count;
    for (size_t column = 0; column < columns; column++) {
        Entry weight = at(&product->weights, batch, k, column);
        const Node *node = ir_node(graph, weight.value);
        for (size_t key = 0; key < keys; key++) {
            double *sum = &row[key * depth * columns + column];
            *sum = folds_multiply_add(graph->folds, factor * weight.coefficient,
                                      weight.value.id ? ir_known_at(graph, node, key, weight.lane) : 1, *sum);
        }
    }
}

/* Rows often differ by a factor on each input, as the components of an irrep do. The matrix takes the
 * factors of the first row and the inputs take the rest, so that all rows share one matrix. */
static void linear_row(const TensorProduct *product, Value key, size_t batch, size_t row, Entry *results) {
    const Lowering *lowering = product->lowering;
    Graph *graph = lowering->graph;
    Tap *taps = NEW(lowering->arena, Tap, product->depth);
    size_t count = find_taps(product, batch, row, taps), columns = product->weights.count, depth = 0;
    for (size_t i = 0; i < count; i++)
        depth += !i || taps[i].input != taps[i - 1].input || taps[i].lane != taps[i - 1].lane;
    size_t keys = ir_key_rows(graph, key), filled = 0;
    double *matrix = arena_allocate(lowering->arena, keys * depth, columns * sizeof *matrix), common = 1;
    uint32_t *lanes = NEW(lowering->arena, uint32_t, count), domain = ir_node(graph, key)->domain;
    Values inputs = {0};
    for (size_t first = 0, end = 0; first < count; first = end) {
        Entry lead = at(&product->data, batch, taps[first].k, row),
              model = at(&product->data, batch, taps[first].k, 0);
        double absorbed = entry_is_zero(model) ? lead.coefficient : model.coefficient;
        uint32_t width = 0;
        for (; end < count && taps[end].input == taps[first].input; end++) {
            if (!width || lanes[width - 1] != taps[end].lane) lanes[width++] = taps[end].lane;
            double factor =
                at(&product->data, batch, taps[end].k, row).coefficient / lead.coefficient * absorbed;
            add_weights(product, batch, taps[end].k, factor, keys, depth,
                        matrix + (filled + width - 1) * columns);
        }
        filled += width;
        if (!first) common = lead.coefficient / absorbed;
        Value input = lead.value.id ? ir_lanes(graph, lead.value, lanes, width) : ir_number(graph, 1);
        PUSH(lowering->arena, inputs, ir_scale(graph, input, lead.coefficient / absorbed / common));
        if (!domain || domain == DOMAIN_SYSTEMS) domain = ir_node(graph, input)->domain;
    }
    key = map_lift(lowering, key, domain);
    for (size_t i = 0; i < inputs.count; i++) inputs.items[i] = map_lift(lowering, inputs.items[i], domain);
    Value value = ir_linear(graph, (Linear){key, inputs.items, inputs.count, matrix, (uint32_t)columns});
    for (uint32_t column = 0; column < columns; column++)
        results[column] = entry_scale(map_entry(graph, value, column), common);
}

static Entry *multiply(const TensorProduct *product, FactorCensus data, FactorCensus weights) {
    if (data.known && weights.known && !data.key.id && !weights.key.id)
        return multiply_constants(product, data.learned || weights.learned);
    if (!weights.known || !suits_linear(product, weights.nonzero)) return unroll(product, weights.nonzero);
    size_t rows = product->data.count, columns = product->weights.count;
    Entry *results = map_new(product->lowering, product->batches * rows * columns);
    for (size_t row = 0; row < product->batches * rows; row++)
        linear_row(product, weights.key, row / rows, row % rows, results + row * columns);
    return results;
}

/* How well a factor suits the role of the weights: constants best, then lookups. */
static int merit(FactorCensus found) { return found.known ? 2 - (found.key.id != 0) : 0; }

Entry *product_compute(const Lowering *lowering, Factor left, Factor right, size_t batches, size_t depth) {
    TensorProduct product = {lowering, left, right, batches, depth};
    FactorCensus first = census(&product, &left), second = census(&product, &right);
    if (merit(first) <= merit(second)) return multiply(&product, first, second);
    const Entry *swapped = multiply(&(TensorProduct){lowering, right, left, batches, depth}, second, first);
    Entry *results = map_new(lowering, batches * left.count * right.count), *next = results;
    for (size_t batch = 0; batch < batches; batch++)
        for (size_t i = 0; i < left.count; i++)
            for (size_t j = 0; j < right.count; j++)
                *next++ = swapped[(batch * right.count + j) * left.count + i];
    return results;
}
