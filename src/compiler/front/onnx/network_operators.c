/* ONNX's normalisations, attention and losses. */
#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/scope.h"

/* Normalisations */

static Tensor peak_of(const Call *call, Tensor x, int axis) {
    return tensor_reduce(call->lowering, OP_MAX, x, 1U << axis);
}

/* The logarithm of a probability near 1 is tiny, so it is taken by log1p, with the peak's own weight of 1
 * left out of the sum. The floor keeps the two sums from being flattened into one. */
static Tensor softmax(const Call *call, Tensor x, int axis, bool logarithm) {
    Tensor lowered = sub(call, x, peak_of(call, x, axis)), weights = unary(call, OP_EXP, lowered);
    if (!logarithm) return over(call, weights, sum(call, weights, 1U << axis));
    Tensor is_peak = equals(call, lowered, 0);
    Tensor others = sum(call, choose(call, is_peak, shift(call, weights, -1), weights), 1U << axis);
    Tensor ties = unary(call, OP_FLOOR, shift(call, sum(call, is_peak, 1U << axis), -1));
    return sub(call, lowered, formula_log1p(call, add(call, others, ties)));
}

static Tensor lower_softmax(const Call *call) {
    Tensor x = call->inputs[0];
    bool logarithm = call->operator->op == OP_LOG;
    if (call->scope->opset >= 13) return softmax(call, x, call_axis(call, -1, x.shape.rank), logarithm);
    /* Earlier sets take all axes from `axis` on as one. */
    int axis = call_axis(call, 1, x.shape.rank);
    Tensor joined = formula_regroup(call, x, axis, x.shape.rank, &(size_t){SIZE_MAX}, 1);
    return tensor_reshape(call->lowering, softmax(call, joined, axis, logarithm), x.shape);
}

typedef struct {
    Tensor mean, centred, variance;
} Moments;

static Moments moments(const Call *call, Tensor x, uint32_t axes) {
    Moments found = {.mean = formula_mean(call, x, axes)};
    found.centred = sub(call, x, found.mean);
    found.variance = formula_mean(call, square(call, found.centred), axes);
    return found;
}

static Tensor deviation(const Call *call, Tensor variance) {
    return unary(call, OP_SQRT, shift(call, variance, call_number(call, "epsilon", 1e-5F)));
}

static Tensor standardize(const Call *call, Moments x) {
    return over(call, x.centred, deviation(call, x.variance));
}

/* LayerNormalization, which its row in the table marks with OP_COMBINE, or RMSNormalization, which takes no
 * mean off. */
static Tensor lower_layer_normalization(const Call *call) {
    Tensor x = call->inputs[0];
    uint32_t axes = axis_range(call_axis(call, -1, x.shape.rank), x.shape.rank);
    Moments found = call->operator->op == OP_COMBINE
                        ? moments(call, x, axes)
                        : (Moments){.centred = x, .variance = formula_mean(call, square(call, x), axes)};
    call_set_output(call, 1, found.mean);
    if (call_wants_output(call, 2))
        call->outputs[2] = over(call, number(call, 1), deviation(call, found.variance));
    x = mul(call, standardize(call, found), call->inputs[1]);
    return call_has_input(call, 2) ? add(call, x, call->inputs[2]) : x;
}

/* An input with one number for each channel, shaped to broadcast along axis 1 of `x`. */
static Tensor by_channel(const Call *call, Tensor x, size_t input) {
    Tensor tensor = call->inputs[input];
    for (int axis = 2; axis < x.shape.rank; axis++) shape_add(call->lowering, &tensor.shape, 1);
    return tensor;
}

static Tensor scale_channels(const Call *call, Tensor x) {
    return add(call, mul(call, x, by_channel(call, x, 1)), by_channel(call, x, 2));
}

static Tensor lower_batch_normalization(const Call *call) {
    Tensor x = call->inputs[0];
    if (!call_integer(call, "training_mode", 0)) {
        Moments given = {.centred = sub(call, x, by_channel(call, x, 3)), .variance = by_channel(call, x, 4)};
        return scale_channels(call, standardize(call, given));
    }
    uint32_t axes = axis_range(0, x.shape.rank) & ~2U;
    Moments found = moments(call, x, axes);
    double momentum = call_number(call, "momentum", 0.9F);
    for (size_t i = 0; i < 2; i++) {
        Tensor own = tensor_squeeze(call->lowering, i ? found.variance : found.mean, axes);
        call_set_output(
            call, 1 + i,
            add(call, scale(call, call->inputs[3 + i], momentum), scale(call, own, 1 - momentum)));
    }
    return scale_channels(call, standardize(call, found));
}

static Tensor lower_instance_normalization(const Call *call) {
    Tensor x = call->inputs[0];
    return scale_channels(call, standardize(call, moments(call, x, axis_range(2, x.shape.rank))));
}

/* Operator set 18 scales each group, and later ones each channel. */
static Tensor lower_group_normalization(const Call *call) {
    size_t groups = (size_t)call_integer(call, "num_groups", 1);
    Tensor x = formula_regroup(call, call->inputs[0], 1, 2, (size_t[]){groups, SIZE_MAX}, 2);
    x = standardize(call, moments(call, x, axis_range(2, x.shape.rank)));
    bool by_group = shape_size(&call->inputs[1].shape) == groups;
    x = formula_regroup(call, by_group ? scale_channels(call, x) : x, 1, 3, &(size_t){SIZE_MAX}, 1);
    return by_group ? x : scale_channels(call, x);
}

static Tensor lower_mean_variance_normalization(const Call *call) {
    Tensor x = call->inputs[0];
    bool named = call_attribute(call, "axes");
    if (!named && x.shape.rank < 4) REFUSE(call->lowering, "its default axes need a tensor of four");
    uint32_t axes = named ? call_axes(call, SIZE_MAX, x.shape.rank) : axis_range(0, 4) & ~2U;
    Moments found = moments(call, x, axes ? axes : axis_range(0, x.shape.rank));
    return over(call, found.centred,
                shift(call, unary(call, OP_SQRT, found.variance), call_number(call, "epsilon", 1e-9F)));
}

/* A zero vector stays zero. */
static Tensor lower_lp_normalization(const Call *call) {
    Tensor x = call->inputs[0];
    int64_t p = call_integer(call, "p", 2);
    if (p != 1 && p != 2) REFUSE(call->lowering, "'p' must be 1 or 2");
    Tensor norm =
        sum(call, p == 1 ? unary(call, OP_ABS, x) : square(call, x), 1U << call_axis(call, -1, x.shape.rank));
    if (p == 2) norm = unary(call, OP_SQRT, norm);
    return over(call, x, choose(call, norm, norm, number(call, 1)));
}

/* Attention, on tensors of [batch, head, position, channel] */

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
enum { HEAD = 1, POSITION, CHANNEL };

static Tensor by_head(const Call *call, size_t input) {
    Tensor x = call->inputs[input];
    if (x.shape.rank == 3) {
        size_t heads = (size_t)call_integer(call, input == QUERY ? "q_num_heads" : "kv_num_heads", 0);
        x = formula_swap_axes(call, formula_regroup(call, x, 2, 3, (size_t[]){heads, SIZE_MAX}, 2), HEAD,
                              POSITION);
    }
    if (x.shape.rank != 4) REFUSE(call->lowering, "input %zu must have three or four axes", input);
    return x;
}

/* Keys or values, after their past and with a head for each of the query's. */
static Tensor attended(const Call *call, size_t input, size_t heads) {
    const Lowering *lowering = call->lowering;
    Tensor x = by_head(call, input);
    if (call_has_input(call, input + PAST_KEY - KEY))
        x = tensor_concat(lowering, (Tensor[]){call->inputs[input + PAST_KEY - KEY], x}, 2, POSITION);
    if (x.shape.rank != 4 || !x.shape.dims[HEAD] || heads % x.shape.dims[HEAD])
        REFUSE(lowering, "the heads of input %zu do not divide those of the query", input);
    call_set_output(call, input, x);
    size_t *shared = NEW(lowering->arena, size_t, heads);
    for (size_t head = 0; head < heads; head++) shared[head] = head / (heads / x.shape.dims[HEAD]);
    return tensor_pick(lowering, x, HEAD, shared, heads, entry_number(0));
}

static Tensor forbid(const Call *call, Tensor bias, Tensor where) {
    return add(call, bias, choose(call, where, number(call, -INFINITY), number(call, 0)));
}

/* A mask that is too short forbids the keys beyond it. */
static Tensor mask_bias(const Call *call, size_t keys) {
    if (!call_has_input(call, MASK)) return number(call, 0);
    Tensor mask = call->inputs[MASK];
    if (mask.type == TENSOR_BOOLEAN) mask = forbid(call, number(call, 0), equals(call, mask, 0));
    int last = shape_axis(call->lowering, -1, mask.shape.rank);
    size_t *positions = NEW(call->lowering->arena, size_t, keys);
    for (size_t key = 0; key < keys; key++) positions[key] = key < mask.shape.dims[last] ? key : SIZE_MAX;
    return tensor_pick(call->lowering, typed(mask, TENSOR_REAL), last, positions, keys,
                       entry_number(-INFINITY));
}

static Tensor attention_bias(const Call *call, const Shape *scores) {
    Tensor keys = formula_positions(call, scores, CHANNEL), own = formula_positions(call, scores, POSITION);
    Tensor bias = mask_bias(call, scores->dims[CHANNEL]);
    if (call_has_input(call, LENGTHS)) {
        Tensor lengths = formula_regroup(call, call->inputs[LENGTHS], 0, 1, (size_t[]){SIZE_MAX, 1, 1, 1}, 4);
        bias = forbid(call, bias, binary(call, OP_LESS_EQUAL, lengths, keys));
        own = add(call, own, shift(call, lengths, -(double)scores->dims[POSITION]));
    } else if (call_has_input(call, PAST_KEY)) {
        own = shift(call, own, (double)call->inputs[PAST_KEY].shape.dims[POSITION]);
    }
    Tensor ahead = sub(call, keys, own);
    double left = call_number(call, "left_window_size", -1);
    double right = call_integer(call, "is_causal", 0) ? 0 : call_number(call, "right_window_size", -1);
    if (right >= 0) bias = forbid(call, bias, less(call, number(call, right), ahead));
    if (left >= 0) bias = forbid(call, bias, less(call, ahead, number(call, -left)));
    return tensor_expand(call->lowering, bias, keys.shape);
}

/* A query that may see no key gives zeros. */
static Tensor lower_attention(const Call *call) {
    Tensor query = by_head(call, QUERY), stages[4];
    Tensor key = attended(call, KEY, query.shape.dims[HEAD]),
           value = attended(call, VALUE, query.shape.dims[HEAD]);
    if (shape_grows(&query.shape, CHANNEL)) shape_refuse_mixing(call->lowering, &query.shape);
    double cap = call_number(call, "softcap", 0);
    stages[0] = scale(call, formula_matmul(call, query, formula_swap_axes(call, key, POSITION, CHANNEL)),
                      call_number(call, "scale", 1 / sqrt((double)query.shape.dims[CHANNEL])));
    stages[1] = cap > 0 ? scale(call, unary(call, OP_TANH, scale(call, stages[0], 1 / cap)), cap) : stages[0];
    Tensor bias = attention_bias(call, &stages[0].shape);
    if (bias.shape.rank != 4) REFUSE(call->lowering, "its mask has more than four axes");
    Tensor blind = equals(call, peak_of(call, bias, CHANNEL), -INFINITY);
    stages[2] = add(call, stages[1], bias);
    stages[3] = choose(call, blind, number(call, 0), softmax(call, stages[2], CHANNEL, false));
    call_set_output(call, 3,
                    stages[shape_axis(call->lowering, call_integer(call, "qk_matmul_output_mode", 0), 4)]);
    Tensor result = formula_matmul(call, stages[3], value);
    if (call->inputs[QUERY].shape.rank == 4) return result;
    return formula_regroup(call, formula_swap_axes(call, result, HEAD, POSITION), 2, 4, &(size_t){SIZE_MAX},
                           1);
}

/* Losses */

static Tensor likelihood_loss(const Call *call, Tensor scores) {
    const Lowering *lowering = call->lowering;
    Tensor classes = call->inputs[1], zero = number(call, 0), ignored = zero;
    if (scores.shape.rank != classes.shape.rank + 1 || !classes.shape.rank)
        REFUSE(lowering, "its classes must have one axis fewer than its scores");
    if (call_attribute(call, "ignore_index"))
        ignored = equals(call, classes, call_number(call, "ignore_index", 0));
    classes = choose(call, ignored, zero, classes);
    Addresses places = index_elements(lowering, &scores.shape, tensor_unsqueeze(lowering, classes, 1), 1);
    Tensor chosen = tensor_squeeze(lowering, tensor_gather(lowering, scores, places), 2);
    Tensor weights = tensor_expand(lowering, number(call, 1), classes.shape);
    if (call_has_input(call, 2)) {
        Tensor table = call->inputs[2];
        weights = tensor_gather(
            lowering, table,
            index_along_axis(lowering, &table.shape, classes, shape_axis(lowering, 0, table.shape.rank)));
    }
    Tensor losses = choose(call, ignored, zero, scale(call, mul(call, chosen, weights), -1));
    if (call_text_is(call, "reduction", "none")) return losses;
    uint32_t all = axis_range(0, losses.shape.rank);
    Tensor total = sum(call, losses, all);
    if (!call_text_is(call, "reduction", "sum"))
        total = over(call, total, sum(call, choose(call, ignored, zero, weights), all));
    return tensor_squeeze(lowering, total, all);
}

static Tensor lower_likelihood_loss(const Call *call) { return likelihood_loss(call, call->inputs[0]); }

static Tensor lower_cross_entropy_loss(const Call *call) {
    Tensor x = call->inputs[0], scores = softmax(call, x, shape_axis(call->lowering, 1, x.shape.rank), true);
    call_set_output(call, 1, scores);
    return likelihood_loss(call, scores);
}

const Operator onnx_network_operators[] = {
    {"Attention", 3, lower_attention, 0},
    {"BatchNormalization", 5, lower_batch_normalization, 0},
    {"GroupNormalization", 3, lower_group_normalization, 0},
    {"InstanceNormalization", 3, lower_instance_normalization, 0},
    {"LayerNormalization", 2, lower_layer_normalization, OP_COMBINE},
    {"LogSoftmax", 1, lower_softmax, OP_LOG},
    {"LpNormalization", 1, lower_lp_normalization, 0},
    {"MeanVarianceNormalization", 1, lower_mean_variance_normalization, 0},
    {"NegativeLogLikelihoodLoss", 2, lower_likelihood_loss, 0},
    {"RMSNormalization", 2, lower_layer_normalization, 0},
    {"Softmax", 1, lower_softmax, 0},
    {"SoftmaxCrossEntropyLoss", 2, lower_cross_entropy_loss, 0},
    {0},
};
