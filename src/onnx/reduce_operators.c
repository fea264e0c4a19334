/* ONNX operators that sum over axes: reductions, normalisations and matrix products. */
#include "onnx/call.h"

static Tensor difference(const Lowering *lowering, Tensor a, Tensor b) {
    return tensor_binary(lowering, OP_COMBINE, a, tensor_scale(lowering, b, -1));
}

static Tensor square(const Lowering *lowering, Tensor x) { return tensor_binary(lowering, OP_MUL, x, x); }

static Tensor mean(const Lowering *lowering, Tensor x, uint32_t axes) {
    Entry count = entry_number(1);
    for (int axis = 0; axis < x.shape.rank; axis++) {
        if (!(axes >> axis & 1)) continue;
        count.coefficient *= (double)x.shape.dims[axis];
        if (shape_grows(&x.shape, axis)) count.value = lowering->potential->count[x.shape.domain];
    }
    if (x.type != TENSOR_REAL) REFUSE(lowering, "a mean of integers is not supported");
    return tensor_binary(lowering, OP_DIV, tensor_reduce(lowering, OP_COMBINE, x, axes),
                         tensor_count_rows(lowering, tensor_fill(lowering, (Shape){0}, TENSOR_REAL, count)));
}

/* Reductions */

static uint32_t reduced_axes(const Call *call) {
    int rank = call->inputs[0].shape.rank;
    uint32_t axes = call_axes(call, 1, rank);
    return axes || call_integer(call, "noop_with_empty_axes", 0) ? axes : (1U << rank) - 1;
}

static Tensor finish(const Call *call, Tensor reduced) {
    return call_integer(call, "keepdims", 1) ? reduced
                                             : tensor_squeeze(call->lowering, reduced, reduced_axes(call));
}

static Tensor reduce(const Call *call, Tensor x) {
    return finish(call, tensor_reduce(call->lowering, call->operator->op, x, reduced_axes(call)));
}

static Tensor lower_reduce(const Call *call) { return reduce(call, call->inputs[0]); }

/* Over nothing, "any" is false and "all" is true, where numbers give an infinity. */
static Tensor lower_reduce_extreme(const Call *call) {
    const Lowering *lowering = call->lowering;
    bool least = call->operator->op == OP_MIN;
    Tensor x = tensor_scale(lowering, call->inputs[0], least ? -1 : 1);
    x = tensor_reduce(lowering, OP_MAX, x, reduced_axes(call));
    if (x.type == TENSOR_BOOLEAN)
        x = tensor_binary(lowering, OP_MAX, x, tensor_number(lowering, least ? -1 : 0));
    return finish(call, tensor_scale(lowering, x, least ? -1 : 1));
}

static Tensor lower_reduce_mean(const Call *call) {
    return finish(call, mean(call->lowering, call->inputs[0], reduced_axes(call)));
}

static Tensor lower_reduce_l1(const Call *call) {
    return reduce(call, tensor_unary(call->lowering, OP_ABS, call->inputs[0]));
}
static Tensor lower_reduce_squares(const Call *call) {
    return reduce(call, square(call->lowering, call->inputs[0]));
}
static Tensor lower_reduce_l2(const Call *call) {
    return tensor_unary(call->lowering, OP_SQRT, lower_reduce_squares(call));
}

static Tensor lower_reduce_log_sum(const Call *call) {
    return tensor_unary(call->lowering, OP_LOG, lower_reduce(call));
}

/* Compares one position after another, which does not rely on a value being computed twice alike. */
static Tensor lower_arg_extreme(const Call *call) {
    const Lowering *lowering = call->lowering;
    Tensor x = tensor_scale(lowering, call->inputs[0], call->operator->op == OP_MAX ? 1 : - 1);
    int axis = call_axis(call, 0, x.shape.rank);
    if (shape_grows(&x.shape, axis)) shape_refuse_mixing(lowering, &x.shape);
    if (!x.shape.dims[axis]) REFUSE(lowering, "its axis is empty");
    Op beaten = call_integer(call, "select_last_index", 0) ? OP_LESS_EQUAL : OP_LESS;
    Tensor best = tensor_slice(lowering, x, axis, 0, 1, 1);
    Tensor found = tensor_fill(lowering, best.shape, TENSOR_INTEGER, entry_number(0));
    for (size_t i = 1; i < x.shape.dims[axis]; i++) {
        Tensor next = tensor_slice(lowering, x, axis, i, 1, 1),
               wins = tensor_binary(lowering, beaten, best, next);
        found =
            tensor_apply(lowering, OP_SELECT, (Tensor[]){wins, tensor_number(lowering, (double)i), found});
        best = tensor_binary(lowering, OP_MAX, best, next);
    }
    return call_integer(call, "keepdims", 1) ? found : tensor_squeeze(lowering, found, 1U << axis);
}

/* x less its maximum, the exponential of that, and the exponential's sum. */
typedef struct {
    Tensor peak, lowered, weights, total;
} Exponentials;

static Exponentials exponentials(const Lowering *lowering, Tensor x, uint32_t axes) {
    Exponentials parts = {.peak = tensor_reduce(lowering, OP_MAX, x, axes)};
    parts.lowered = difference(lowering, x, parts.peak);
    parts.weights = tensor_unary(lowering, OP_EXP, parts.lowered);
    parts.total = tensor_reduce(lowering, OP_COMBINE, parts.weights, axes);
    return parts;
}

static Tensor lower_reduce_log_sum_exp(const Call *call) {
    const Lowering *lowering = call->lowering;
    Exponentials parts = exponentials(lowering, call->inputs[0], reduced_axes(call));
    return finish(
        call, tensor_binary(lowering, OP_COMBINE, parts.peak, tensor_unary(lowering, OP_LOG, parts.total)));
}

/* Normalisations */

static Tensor lower_softmax(const Call *call) {
    const Lowering *lowering = call->lowering;
    Exponentials parts =
        exponentials(lowering, call->inputs[0], 1U << call_axis(call, -1, call->inputs[0].shape.rank));
    if (call->operator->op == OP_LOG)
        return difference(lowering, parts.lowered, tensor_unary(lowering, OP_LOG, parts.total));
    return tensor_binary(lowering, OP_DIV, parts.weights, parts.total);
}

static Tensor standardize(const Call *call, Tensor centred, Tensor variance) {
    const Lowering *lowering = call->lowering;
    variance = tensor_binary(lowering, OP_COMBINE, variance,
                             tensor_number(lowering, call_number(call, "epsilon", 1e-5F)));
    return tensor_binary(lowering, OP_DIV, centred, tensor_unary(lowering, OP_SQRT, variance));
}

/* Its operation is OP_COMBINE if the mean is taken off first. */
static Tensor lower_layer_normalization(const Call *call) {
    const Lowering *lowering = call->lowering;
    Tensor x = call->inputs[0];
    uint32_t axes = (1U << x.shape.rank) - (1U << call_axis(call, -1, x.shape.rank));
    if (call->operator->op == OP_COMBINE) x = difference(lowering, x, mean(lowering, x, axes));
    x = tensor_binary(lowering, OP_MUL, standardize(call, x, mean(lowering, square(lowering, x), axes)),
                      call->inputs[1]);
    return call_has_input(call, 2) ? tensor_binary(lowering, OP_COMBINE, x, call->inputs[2]) : x;
}

/* An input with one number for each channel, shaped to broadcast along axis 1 of the first input. */
static Tensor by_channel(const Call *call, size_t input) {
    Tensor tensor = call->inputs[input];
    for (int axis = 2; axis < call->inputs[0].shape.rank; axis++) shape_add(call->lowering, &tensor.shape, 1);
    return tensor;
}

static Tensor scale_channels(const Call *call, Tensor x) {
    x = tensor_binary(call->lowering, OP_MUL, x, by_channel(call, 1));
    return tensor_binary(call->lowering, OP_COMBINE, x, by_channel(call, 2));
}

static Tensor lower_batch_normalization(const Call *call) {
    if (call_integer(call, "training_mode", 0)) REFUSE(call->lowering, "it is in training mode");
    Tensor centred = difference(call->lowering, call->inputs[0], by_channel(call, 3));
    return scale_channels(call, standardize(call, centred, by_channel(call, 4)));
}

static Tensor lower_instance_normalization(const Call *call) {
    const Lowering *lowering = call->lowering;
    Tensor x = call->inputs[0];
    uint32_t axes = ((1U << x.shape.rank) - 1) & ~3U;
    x = difference(lowering, x, mean(lowering, x, axes));
    return scale_channels(call, standardize(call, x, mean(lowering, square(lowering, x), axes)));
}

/* A zero vector stays zero. */
static Tensor lower_lp_normalization(const Call *call) {
    const Lowering *lowering = call->lowering;
    Tensor x = call->inputs[0];
    int64_t p = call_integer(call, "p", 2);
    if (p != 1 && p != 2) REFUSE(lowering, "'p' must be 1 or 2");
    Tensor norm =
        tensor_reduce(lowering, OP_COMBINE, p == 1 ? tensor_unary(lowering, OP_ABS, x) : square(lowering, x),
                      1U << call_axis(call, -1, x.shape.rank));
    if (p == 2) norm = tensor_unary(lowering, OP_SQRT, norm);
    norm = tensor_apply(lowering, OP_SELECT, (Tensor[]){norm, norm, tensor_number(lowering, 1)});
    return tensor_binary(lowering, OP_DIV, x, norm);
}

/* Products. Labels below LETTERS are an equation's letters; the rest number batch axes from the last. */

enum { ROW, DEPTH, COLUMN, LETTERS = 52 };

static Tensor lower_matmul(const Call *call) {
    Labeled operands[2] = {{.tensor = call->inputs[0]}, {.tensor = call->inputs[1]}};
    int ranks[] = {operands[0].tensor.shape.rank, operands[1].tensor.shape.rank}, rank = 0;
    if (!ranks[0] || !ranks[1]) REFUSE(call->lowering, "an input is a scalar");
    for (int side = 0; side < 2; side++) {
        for (int axis = 0; axis < ranks[side] - 2; axis++)
            operands[side].labels[axis] = (uint8_t)(LETTERS + ranks[side] - 3 - axis);
        if (ranks[side] > 1) operands[side].labels[ranks[side] - 2] = side ? DEPTH : ROW;
        operands[side].labels[ranks[side] - 1] = side && ranks[side] > 1 ? COLUMN : DEPTH;
    }
    uint8_t labels[TENSOR_RANK_LIMIT];
    for (int batch = (ranks[0] > ranks[1] ? ranks[0] : ranks[1]) - 3; batch >= 0; batch--)
        labels[rank++] = (uint8_t)(LETTERS + batch);
    if (ranks[0] > 1) labels[rank++] = ROW;
    if (ranks[1] > 1) labels[rank++] = COLUMN;
    return tensor_einsum(call->lowering, operands, 2, labels, rank);
}

static Tensor lower_gemm(const Call *call) {
    const Lowering *lowering = call->lowering;
    if (call->inputs[0].shape.rank != 2 || call->inputs[1].shape.rank != 2)
        REFUSE(lowering, "an input is not a matrix");
    bool flip_a = call_integer(call, "transA", 0), flip_b = call_integer(call, "transB", 0);
    Labeled operands[] = {{call->inputs[0], {flip_a ? DEPTH : ROW, flip_a ? ROW : DEPTH}},
                          {call->inputs[1], {flip_b ? COLUMN : DEPTH, flip_b ? DEPTH : COLUMN}}};
    Tensor product = tensor_scale(lowering, tensor_einsum(lowering, operands, 2, (uint8_t[]){ROW, COLUMN}, 2),
                                  call_number(call, "alpha", 1));
    if (!call_has_input(call, 2)) return product;
    return tensor_binary(lowering, OP_COMBINE, product,
                         tensor_scale(lowering, call->inputs[2], call_number(call, "beta", 1)));
}

static size_t fixed_extent(const Shape *shape, int back) {
    int axis = shape->rank - back;
    return axis < 0 || shape_grows(shape, axis) ? 1 : shape->dims[axis];
}

/* Whether both factors span an axis that is summed, and only one spans an axis that is not. */
static bool is_matrix_product(const Shape *a, const Shape *b, int rank, uint32_t axes) {
    bool depth = false, columns = false;
    for (int axis = 0; axis < rank; axis++) {
        size_t left = fixed_extent(a, rank - axis), right = fixed_extent(b, rank - axis);
        depth |= axes >> axis & 1 && left > 1 && right > 1;
        columns |= !(axes >> axis & 1) && left != right;
    }
    return depth && columns;
}

/* A dense layer may be written as (x[:, :, None] * weights).sum(1). */
static Tensor lower_sum_of_products(const Call *call) {
    const Lowering *lowering = call->lowering;
    if (!call_has_input(call, 2)) REFUSE(lowering, "a factor of its input is missing");
    Tensor a = call->inputs[0], b = call->inputs[2];
    Call sum = *call;
    Tensor inputs[] = {{.shape = shape_broadcast(lowering, &a.shape, &b.shape)}, call->inputs[1], b};
    sum.inputs = inputs;
    int rank = inputs[0].shape.rank;
    uint32_t axes = reduced_axes(&sum);
    if (!is_matrix_product(&a.shape, &b.shape, rank, axes))
        return reduce(&sum, tensor_binary(lowering, OP_MUL, a, b));
    Labeled operands[] = {{.tensor = a}, {.tensor = b}};
    for (int side = 0; side < 2; side++)
        for (int axis = 0, own = operands[side].tensor.shape.rank; axis < own; axis++)
            operands[side].labels[axis] = (uint8_t)(LETTERS + rank - own + axis);
    uint8_t labels[TENSOR_RANK_LIMIT]; /* One that no operand has gives an axis of extent 1. */
    for (int axis = 0; axis < rank; axis++)
        labels[axis] = (uint8_t)(axes >> axis & 1 ? axis : LETTERS + axis);
    return finish(&sum, tensor_einsum(lowering, operands, 2, labels, rank));
}

const Operator onnx_sum_of_products = {"ReduceSum", 1, lower_sum_of_products, OP_COMBINE};

/* A product with a triangle of ones. */
static Tensor lower_cum_sum(const Call *call) {
    const Lowering *lowering = call->lowering;
    Labeled operands[2] = {{.tensor = call->inputs[0]}, {.labels = {DEPTH, COLUMN}}};
    Shape shape = call->inputs[0].shape;
    Listed named = call_list(call, 1, NULL);
    if (named.count != 1) REFUSE(lowering, "it needs one axis");
    int axis = shape_axis(lowering, call_constant(call, named.entries[0]), shape.rank);
    if (shape_grows(&shape, axis)) shape_refuse_mixing(lowering, &shape);
    Tensor to = tensor_scale(lowering, tensor_positions(lowering, shape.dims[axis]),
                             call_integer(call, "reverse", 0) ? -1 : 1),
           from = to;
    shape_add(lowering, &from.shape, 1);
    operands[1].tensor =
        tensor_binary(lowering, call_integer(call, "exclusive", 0) ? OP_LESS : OP_LESS_EQUAL, from, to);
    uint8_t labels[TENSOR_RANK_LIMIT];
    for (int i = 0; i < shape.rank; i++) {
        labels[i] = (uint8_t)(i == axis ? COLUMN : LETTERS + i);
        operands[0].labels[i] = i == axis ? DEPTH : labels[i];
    }
    return tensor_einsum(lowering, operands, 2, labels, shape.rank);
}

/* One operand's part of an equation, or the result's. */
typedef struct {
    uint8_t letters[TENSOR_RANK_LIMIT];
    int count, ellipsis; /* The letters before "...", or -1. */
} Subscripts;

static _Noreturn void bad_equation(const Call *call) {
    REFUSE(call->lowering, "its equation does not fit its inputs");
}

/* Reads up to a comma, an arrow or the end. */
static Subscripts read_subscripts(const Call *call, Bytes *text) {
    Subscripts found = {.ellipsis = -1};
    int dots = 0;
    for (; text->size && *text->bytes != ',' && *text->bytes != '-'; text->bytes++, text->size--) {
        char c = *text->bytes;
        bool upper = c >= 'A' && c <= 'Z', lower = c >= 'a' && c <= 'z';
        if (c == '.' && (!dots++ || found.ellipsis == found.count))
            found.ellipsis = found.count;
        else if ((upper || lower) && found.count < TENSOR_RANK_LIMIT)
            found.letters[found.count++] = (uint8_t)(upper ? c - 'A' : c - 'a' + 26);
        else if (c != ' ')
            bad_equation(call);
    }
    if (dots && dots != 3) bad_equation(call);
    return found;
}

static int spell(const Call *call, Subscripts subscripts, int batches, uint8_t *labels) {
    if (batches < 0 || (batches && subscripts.ellipsis < 0) || subscripts.count + batches > TENSOR_RANK_LIMIT)
        bad_equation(call);
    int rank = 0;
    for (int i = 0; i <= subscripts.count; i++) {
        for (int batch = batches - 1; i == subscripts.ellipsis && batch >= 0; batch--)
            labels[rank++] = (uint8_t)(LETTERS + batch);
        if (i < subscripts.count) labels[rank++] = subscripts.letters[i];
    }
    return rank;
}

static Tensor lower_einsum(const Call *call) {
    enum { MOST_OPERANDS = 16 };
    const OnnxAttribute *equation = call_attribute(call, "equation");
    size_t count = call->node->inputs.count;
    if (!equation || count > MOST_OPERANDS) bad_equation(call);
    Bytes text = equation->text;
    Labeled *operands = NEW(call->lowering->arena, Labeled, count);
    int batches = 0, occurrences[LETTERS] = {0};
    for (size_t i = 0; i < count; i++) {
        if (!call_has_input(call, i) || (i && (!text.size-- || *text.bytes++ != ','))) bad_equation(call);
        Subscripts subscripts = read_subscripts(call, &text);
        int own = call->inputs[i].shape.rank - subscripts.count;
        operands[i].tensor = call->inputs[i];
        spell(call, subscripts, own, operands[i].labels);
        if (own > batches) batches = own;
        for (int j = 0; j < subscripts.count; j++) occurrences[subscripts.letters[j]]++;
    }
    Subscripts result = {0};
    if (text.size >= 2 && !memcmp(text.bytes, "->", 2)) {
        text = (Bytes){text.bytes + 2, text.size - 2};
        result = read_subscripts(call, &text);
    } else {
        for (int letter = 0; letter < LETTERS; letter++) {
            if (occurrences[letter] != 1) continue;
            if (result.count == TENSOR_RANK_LIMIT) bad_equation(call);
            result.letters[result.count++] = (uint8_t)letter;
        }
    }
    if (text.size) bad_equation(call);
    uint8_t labels[TENSOR_RANK_LIMIT];
    int rank = spell(call, result, result.ellipsis < 0 ? 0 : batches, labels);
    return tensor_einsum(call->lowering, operands, count, labels, rank);
}

const Operator onnx_reduce_operators[] = {
    {"ArgMax", 1, lower_arg_extreme, OP_MAX},
    {"ArgMin", 1, lower_arg_extreme, OP_MIN},
    {"BatchNormalization", 5, lower_batch_normalization, 0},
    {"CumSum", 2, lower_cum_sum, 0},
    {"Einsum", 1, lower_einsum, 0},
    {"Gemm", 2, lower_gemm, 0},
    {"InstanceNormalization", 3, lower_instance_normalization, 0},
    {"LayerNormalization", 2, lower_layer_normalization, OP_COMBINE},
    {"LogSoftmax", 1, lower_softmax, OP_LOG},
    {"LpNormalization", 1, lower_lp_normalization, 0},
    {"MatMul", 2, lower_matmul, 0},
    {"RMSNormalization", 2, lower_layer_normalization, 0},
    {"ReduceL1", 1, lower_reduce_l1, OP_COMBINE},
    {"ReduceL2", 1, lower_reduce_l2, OP_COMBINE},
    {"ReduceLogSum", 1, lower_reduce_log_sum, OP_COMBINE},
    {"ReduceLogSumExp", 1, lower_reduce_log_sum_exp, 0},
    {"ReduceMax", 1, lower_reduce_extreme, OP_MAX},
    {"ReduceMean", 1, lower_reduce_mean, 0},
    {"ReduceMin", 1, lower_reduce_extreme, OP_MIN},
    {"ReduceProd", 1, lower_reduce, OP_MUL},
    {"ReduceSum", 1, lower_reduce, OP_COMBINE},
    {"ReduceSumSquare", 1, lower_reduce_squares, OP_COMBINE},
    {"Softmax", 1, lower_softmax, 0},
    {0},
};
