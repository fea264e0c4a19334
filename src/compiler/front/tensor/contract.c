/* Einstein summation, as a series of batched matrix products. */
#include "compiler/front/tensor/tensor.h"

enum { LARGEST_PICK = 1 << 18 };

typedef uint64_t LabelSet;

static LabelSet bit(uint8_t label) { return (LabelSet)1 << label; }

static LabelSet labels_of(const Labeled *operand) {
    LabelSet set = 0;
    for (int axis = 0; axis < operand->tensor.shape.rank; axis++) set |= bit(operand->labels[axis]);
    return set;
}

static int axis_of(const Labeled *operand, uint8_t label) {
    for (int axis = 0; axis < operand->tensor.shape.rank; axis++)
        if (operand->labels[axis] == label) return axis;
    return -1;
}

static void take_diagonals(const Lowering *lowering, Labeled *operand) {
    for (int axis = operand->tensor.shape.rank - 1; axis > 0; axis--) {
        int first = axis_of(operand, operand->labels[axis]);
        if (first == axis) continue;
        operand->tensor = tensor_diagonal(lowering, operand->tensor, first, axis);
        memmove(operand->labels + axis, operand->labels + axis + 1,
                (size_t)(operand->tensor.shape.rank - axis));
    }
}

/* Sums over the labels that are not wanted, and drops axes of extent 1, which broadcast. */
static Labeled trim(const Lowering *lowering, Labeled operand, LabelSet wanted) {
    const Shape *shape = &operand.tensor.shape;
    uint32_t summed = 0, dropped = 0;
    Labeled trimmed = {0};
    for (int axis = 0, kept = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1 && !shape_grows(shape, axis))
            dropped |= 1U << axis;
        else if (wanted & bit(operand.labels[axis]))
            trimmed.labels[kept++] = operand.labels[axis];
        else
            summed |= 1U << axis;
    }
    Tensor tensor = summed ? tensor_reduce(lowering, OP_COMBINE, operand.tensor, summed) : operand.tensor;
    trimmed.tensor = tensor_squeeze(lowering, tensor, summed | dropped);
    return trimmed;
}

/* The axes of `source` that have one of the labels, appended to `part`. */
static void take_axes(const Lowering *lowering, Labeled *part, const Labeled *source, LabelSet labels) {
    for (int axis = 0; axis < source->tensor.shape.rank; axis++) {
        if (!(labels & bit(source->labels[axis]))) continue;
        shape_add_axes(lowering, &part->tensor.shape, &source->tensor.shape, axis, axis + 1);
        part->labels[part->tensor.shape.rank - 1] = source->labels[axis];
    }
}

/* The offset in `operand` of each position of `part`, whose labels it has. */
static const size_t *offsets_in(const Lowering *lowering, const Labeled *operand, const Labeled *part) {
    ptrdiff_t own[TENSOR_RANK_LIMIT], strides[TENSOR_RANK_LIMIT];
    shape_strides(&operand->tensor.shape, own);
    for (int axis = 0; axis < part->tensor.shape.rank; axis++)
        strides[axis] = own[axis_of(operand, part->labels[axis])];
    return shape_offsets(lowering, &part->tensor.shape, strides);
}

static Factor factor_of(const Lowering *lowering, const Labeled *operand, const Labeled *batch,
                        const Labeled *depth) {
    Labeled own = {0};
    take_axes(lowering, &own, operand, ~(labels_of(batch) | labels_of(depth)));
    return (Factor){operand->tensor.entries, offsets_in(lowering, operand, batch),
                    offsets_in(lowering, operand, depth), offsets_in(lowering, operand, &own),
                    shape_size(&own.tensor.shape)};
}

static void check_shared_axes(const Lowering *lowering, const Labeled *a, const Labeled *b) {
    for (int axis = 0; axis < a->tensor.shape.rank; axis++) {
        int other = axis_of(b, a->labels[axis]);
        if (other < 0) continue;
        Shape left = {0}, right = {0};
        shape_add_axes(lowering, &left, &a->tensor.shape, axis, axis + 1);
        shape_add_axes(lowering, &right, &b->tensor.shape, other, other + 1);
        shape_broadcast(lowering, &left, &right);
        if (left.inner != right.inner)
            REFUSE(lowering, "it mixes rows of '%s'", lowering->graph->domains[left.domain].name);
    }
}

static Labeled contract(const Lowering *lowering, Labeled a, Labeled b, LabelSet wanted) {
    a = trim(lowering, a, ~(LabelSet)0);
    b = trim(lowering, b, wanted | labels_of(&a));
    a = trim(lowering, a, wanted | labels_of(&b));
    check_shared_axes(lowering, &a, &b);
    /* A sum over rows comes after the product. */
    LabelSet shared = labels_of(&a) & labels_of(&b), kept = wanted;
    if (a.tensor.shape.domain) kept |= bit(a.labels[a.tensor.shape.axis]);
    Labeled batch = {0}, depth = {0};
    take_axes(lowering, &batch, &a, shared & kept);
    take_axes(lowering, &depth, &a, shared & ~kept);
    Labeled result = batch;
    take_axes(lowering, &result, &a, ~shared);
    take_axes(lowering, &result, &b, ~shared);
    result.tensor.type = a.tensor.type;
    result.tensor.entries = product_compute(lowering, factor_of(lowering, &a, &batch, &depth),
                                            factor_of(lowering, &b, &batch, &depth),
                                            shape_size(&batch.tensor.shape), shape_size(&depth.tensor.shape));
    return trim(lowering, result, wanted);
}

static LabelSet wanted_beyond(const Labeled *operands, size_t count, size_t a, size_t b, LabelSet output) {
    for (size_t i = 0; i < count; i++)
        if (i != a && i != b) output |= labels_of(&operands[i]);
    return output;
}

static double result_size(const Labeled *a, const Labeled *b, LabelSet wanted) {
    double size = 1;
    for (int axis = 0; axis < a->tensor.shape.rank; axis++)
        if (wanted & bit(a->labels[axis])) size *= (double)a->tensor.shape.dims[axis];
    for (int axis = 0; axis < b->tensor.shape.rank; axis++)
        if (wanted & ~labels_of(a) & bit(b->labels[axis])) size *= (double)b->tensor.shape.dims[axis];
    return size;
}

typedef enum { CONSTANT, BY_ELEMENT, COMPUTED } Origin;

static Origin origin_of(const Graph *graph, Tensor tensor) {
    Origin origin = CONSTANT;
    for (size_t i = 0, size = shape_size(&tensor.shape); i < size; i++) {
        if (entry_is_fixed(graph, tensor.entries[i])) continue;
        if (ir_node(graph, tensor.entries[i].value)->op != OP_LOOKUP) return COMPUTED;
        origin = BY_ELEMENT;
    }
    return origin;
}

/* A one-hot vector of elements contracted with weights costs nothing at run time: it becomes a lookup of the
 * weights by element. */
static bool picks_weights(const Graph *graph, const Labeled *a, const Labeled *b, LabelSet wanted) {
    if (!(labels_of(a) & labels_of(b) & ~wanted)) return false;
    Origin left = origin_of(graph, a->tensor), right = origin_of(graph, b->tensor);
    return left != right && left != COMPUTED && right != COMPUTED;
}

/* Contracts the two operands whose product is smallest or free, leaving one operand fewer. */
static void contract_cheapest(const Lowering *lowering, Labeled *operands, size_t count, LabelSet output) {
    size_t first = 0, second = 1;
    double smallest = -1;
    for (size_t a = 0; count > 2 && a < count; a++)
        for (size_t b = a + 1; b < count; b++) {
            LabelSet wanted = wanted_beyond(operands, count, a, b, output);
            double size = result_size(&operands[a], &operands[b], wanted);
            if (size <= LARGEST_PICK && picks_weights(lowering->graph, &operands[a], &operands[b], wanted))
                size = 0;
            if (smallest >= 0 && size >= smallest) continue;
            smallest = size;
            first = a;
            second = b;
        }
    operands[first] = contract(lowering, operands[first], operands[second],
                               wanted_beyond(operands, count, first, second, output));
    operands[second] = operands[count - 1];
}

Tensor tensor_einsum(const Lowering *lowering, Labeled *operands, size_t count, const uint8_t *labels,
                     int rank) {
    LabelSet output = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (output & bit(labels[axis])) REFUSE(lowering, "a label occurs twice in the result");
        output |= bit(labels[axis]);
    }
    for (size_t i = 0; i < count; i++) take_diagonals(lowering, &operands[i]);
    for (; count > 1; count--) contract_cheapest(lowering, operands, count, output);
    Labeled result = trim(lowering, operands[0], output);
    int order[TENSOR_RANK_LIMIT];
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = axis_of(&result, labels[axis]);
        if (order[axis] >= 0) continue;
        order[axis] = result.tensor.shape.rank;
        shape_add(lowering, &result.tensor.shape, 1);
        result.labels[order[axis]] = labels[axis];
    }
    return tensor_transpose(lowering, result.tensor, order);
}
