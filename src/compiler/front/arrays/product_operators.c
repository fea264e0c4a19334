/* ONNX's products of tensors, as arrays. */
#include <ctype.h>

#include "compiler/front/arrays/node.h"

Array node_flip(const NodeCall *call, Array a) {
    int rank = rank_of(call, a);
    if (rank < 2) NODE_REFUSE(call, "an input is not a matrix");
    return array_move_axis(call->arrays, a, rank - 2, rank - 1);
}

Array node_matmul(const NodeCall *call, Array a, Array b) {
    Arrays *arrays = call->arrays;
    if (!rank_of(call, a) || !rank_of(call, b)) NODE_REFUSE(call, "an input has no axis");
    /* Both become [..., row, column, depth], without the row or the column of a vector. */
    bool has_rows = rank_of(call, a) > 1, has_columns = rank_of(call, b) > 1;
    if (has_columns) b = node_flip(call, b);
    if (has_rows && has_columns) {
        a = array_unsqueeze(arrays, a, 1U << (rank_of(call, a) - 1));
        b = array_unsqueeze(arrays, b, 1U << (rank_of(call, b) - 2));
    }
    Dims first = dims_of(call, a), second = dims_of(call, b);
    first.at[first.rank - 1] = second.at[second.rank - 1] =
        array_unify(arrays, first.at[first.rank - 1], second.at[second.rank - 1], false);
    Dims joint = dims_broadcast(arrays, &first, &second);
    if (type_of(call, a) != type_of(call, b)) NODE_REFUSE(call, "its operands differ in type");
    return array_contract(arrays, array_broadcast(arrays, a, joint), array_broadcast(arrays, b, joint),
                          1U << (joint.rank - 1));
}

static Array lower_matmul(const NodeCall *call) {
    return node_matmul(call, call->inputs[0], call->inputs[1]);
}

static Array lower_gemm(const NodeCall *call) {
    Array a = call->inputs[0], b = call->inputs[1];
    if (rank_of(call, a) != 2 || rank_of(call, b) != 2) NODE_REFUSE(call, "an input is not a matrix");
    double alpha = node_number(call, "alpha", 1), beta = node_number(call, "beta", 1);
    if (type_of(call, a) != TYPE_REAL && (alpha != floor(alpha) || beta != floor(beta)))
        NODE_REFUSE(call, "its factors are not integers");
    Array product = node_matmul(call, node_integer(call, "transA", 0) ? node_flip(call, a) : a,
                                node_integer(call, "transB", 0) ? node_flip(call, b) : b);
    product = with(call, EXPR_MUL, product, alpha);
    return call->inputs[2].id ? plus(call, product, with(call, EXPR_MUL, call->inputs[2], beta)) : product;
}

/* Einsum. The axes of an ellipsis have the first labels, and letters the others. */

enum { ELLIPSIS_LABELS = ARRAY_RANK, LABELS = ELLIPSIS_LABELS + 52, MOST_OPERANDS = 16 };

typedef struct {
    Array array;
    int count;
    uint8_t labels[ARRAY_RANK];
} Labelled;

static void add_label(const NodeCall *call, Labelled *term, int label) {
    if (term->count == ARRAY_RANK) NODE_REFUSE(call, "a tensor would have more than %d axes", ARRAY_RANK);
    term->labels[term->count++] = (uint8_t)label;
}

static uint64_t labels_of(const Labelled *term) {
    uint64_t labels = 0;
    for (int i = 0; i < term->count; i++) labels |= (uint64_t)1 << term->labels[i];
    return labels;
}

/* Reads up to a comma or an arrow. An ellipsis stands for `dots` axes, or if that is negative fills the rank.
 */
static Labelled read_term(const NodeCall *call, const char **text, int rank, int dots) {
    size_t length = strcspn(*text, ",-");
    for (size_t i = 0; dots < 0 && i < length; i++) rank -= isalpha((unsigned char)(*text)[i]) != 0;
    Labelled term = {0};
    for (const char *end = *text + length; *text < end; ++*text) {
        char letter = **text;
        if (!strncmp(*text, "...", 3)) {
            for (int left = dots < 0 ? rank : dots; left > 0; left--)
                add_label(call, &term, ELLIPSIS_LABELS - left);
            *text += 2;
        } else if ((letter >= 'A' && letter <= 'Z') || (letter >= 'a' && letter <= 'z')) {
            add_label(call, &term, ELLIPSIS_LABELS + (letter < 'a' ? letter - 'A' : 26 + letter - 'a'));
        } else if (letter != ' ') {
            NODE_REFUSE(call, "its equation cannot be read");
        }
    }
    return term;
}

/* An operand along the axes of `joint`. A label that it has twice picks its diagonal. */
static Array align(const NodeCall *call, const Labelled *term, const Labelled *joint, Dims dims) {
    Array indices[ARRAY_RANK] = {0};
    int8_t axes[ARRAY_RANK] = {0};
    Dims own = dims_of(call, term->array);
    for (int i = 0; i < term->count; i++) {
        while (joint->labels[axes[i]] != term->labels[i]) axes[i]++;
        indices[i] = expr_equals(node_exprs(call), own.at[i], 1)
                         ? array_number(call->arrays, TYPE_INDEX, 0)
                         : array_positions(call->arrays, dims, axes[i]);
    }
    if (__builtin_popcountll(labels_of(term)) == term->count)
        return array_view(call->arrays, term->array, dims, axes);
    return array_gather(call->arrays, term->array, dims, indices);
}

/* The product of one or two terms, summed over the labels that `kept` lacks. */
static Labelled contract(const NodeCall *call, const Labelled *terms, int count, Labelled kept,
                         const Expr *extents) {
    Labelled joint = kept;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < terms[i].count; j++)
            if (!(labels_of(&joint) >> terms[i].labels[j] & 1)) add_label(call, &joint, terms[i].labels[j]);
    Dims dims = {0};
    for (int axis = 0; axis < joint.count; axis++) dims_add(call->arrays, &dims, extents[joint.labels[axis]]);
    Array first = align(call, &terms[0], &joint, dims);
    uint32_t summed = axes_between(kept.count, joint.count);
    if (count > 1 && type_of(call, first) != type_of(call, terms[1].array))
        NODE_REFUSE(call, "its operands differ in type");
    kept.array = count > 1 ? array_contract(call->arrays, first, align(call, &terms[1], &joint, dims), summed)
                           : array_reduce(call->arrays, EXPR_ADD, first, summed);
    return kept;
}

/* Without an arrow: the ellipsis, and the letters that appear once. */
static Labelled read_result(const NodeCall *call, const char *text, const int *appearances) {
    int dots = 0;
    for (int label = 0; label < ELLIPSIS_LABELS; label++) dots += appearances[label] > 0;
    Labelled result = {0};
    if (*text && strncmp(text, "->", 2) != 0) NODE_REFUSE(call, "its equation does not fit its inputs");
    if (*text) return text += 2, read_term(call, &text, 0, dots);
    for (int label = 0; label < LABELS; label++)
        if (label < ELLIPSIS_LABELS ? appearances[label] : appearances[label] == 1)
            add_label(call, &result, label);
    return result;
}

static Array lower_einsum(const NodeCall *call) {
    const OnnxAttribute *equation = node_attribute(call, "equation");
    size_t count = call->node->inputs.count;
    if (!equation || count > MOST_OPERANDS)
        NODE_REFUSE(call, "it needs an equation, and at most %d operands", MOST_OPERANDS);
    const char *text = bytes_string(call->arrays->arena, equation->text);
    Labelled terms[MOST_OPERANDS] = {0};
    Expr extents[LABELS] = {0};
    int appearances[LABELS] = {0};
    for (size_t i = 0; i < count; i++) {
        Dims dims = dims_of(call, call->inputs[i]);
        if (!call->inputs[i].id || (i && *text++ != ',') ||
            (terms[i] = read_term(call, &text, dims.rank, -1)).count != dims.rank)
            NODE_REFUSE(call, "its equation does not fit its inputs");
        terms[i].array = call->inputs[i];
        for (int axis = 0; axis < dims.rank; axis++) {
            int label = terms[i].labels[axis];
            Dims known = {appearances[label]++ > 0, {extents[label]}};
            extents[label] = dims_broadcast(call->arrays, &known, &(Dims){1, {dims.at[axis]}}).at[0];
        }
    }
    Labelled result = read_result(call, text, appearances);
    for (int axis = 0; axis < result.count; axis++)
        if (!appearances[result.labels[axis]] || __builtin_popcountll(labels_of(&result)) != result.count)
            NODE_REFUSE(call, "its equation does not fit its inputs");
    for (size_t i = 1; i + 1 < count; i++) {
        uint64_t later = labels_of(&result), present = labels_of(&terms[i - 1]) | labels_of(&terms[i]);
        for (size_t j = i + 1; j < count; j++) later |= labels_of(&terms[j]);
        Labelled kept = {0};
        for (uint64_t labels = later & present; labels; labels &= labels - 1)
            add_label(call, &kept, __builtin_ctzll(labels));
        terms[i] = contract(call, &terms[i - 1], 2, kept, extents);
    }
    return contract(call, &terms[count > 1 ? count - 2 : 0], count > 1 ? 2 : 1, result, extents).array;
}

/* Attention. Its tensors become [batch, group, head in the group, position, channel]. */

static Array by_heads(const NodeCall *call, Array x, const char *attribute, Expr *groups) {
    Arrays *arrays = call->arrays;
    Dims dims = dims_of(call, x);
    if (dims.rank == 3) {
        Expr heads = node_extent(call, size_of(call, node_integer(call, attribute, -1)));
        x = array_reshape(arrays, x,
                          (Dims){4,
                                 {dims.at[0], dims.at[1], heads,
                                  node_extent(call, sizes_meet(call, EXPR_DIV, dims.at[2], heads))}});
        dims = dims_of(call, x = array_move_axis(arrays, x, 2, 1));
    }
    if (dims.rank != 4) NODE_REFUSE(call, "an input has neither three axes nor four");
    if (!groups->id) *groups = dims.at[1];
    return array_reshape(
        arrays, x,
        (Dims){5,
               {dims.at[0], *groups, node_extent(call, sizes_meet(call, EXPR_DIV, dims.at[1], *groups)),
                dims.at[2], dims.at[3]}});
}

static Array joined_heads(const NodeCall *call, Array x) {
    Dims dims = dims_of(call, x);
    return array_reshape(
        call->arrays, x,
        (Dims){4, {dims.at[0], dims_span(call->arrays, &dims, 1, 3), dims.at[3], dims.at[4]}});
}

static Array lower_attention(const NodeCall *call) {
    static const char *const understood[] = {"is_causal", "kv_num_heads",      "q_num_heads",
                                             "scale",     "softmax_precision", "qk_matmul_output_mode"};
    Arrays *arrays = call->arrays;
    size_t plain = 0;
    for (size_t i = 0; i < COUNT_OF(understood); i++) plain += node_attribute(call, understood[i]) != NULL;
    plain += node_number(call, "softcap", 1) == 0;
    if (plain != call->node->attributes.count || call->inputs[4].id || call->inputs[5].id ||
        call->inputs[6].id)
        NODE_REFUSE(call,
                    "a cache, a cap or a window of attention is not supported with several dynamic axes");
    Expr groups = {0};
    Array keys = by_heads(call, call->inputs[1], "kv_num_heads", &groups),
          values = by_heads(call, call->inputs[2], "kv_num_heads", &groups);
    Array queries = by_heads(call, call->inputs[0], "q_num_heads", &groups), mask = call->inputs[3];
    double scale =
        node_number(call, "scale", 1 / sqrt((double)node_fixed(call, dims_of(call, queries).at[4])));
    Array grouped = with(call, EXPR_MUL, node_matmul(call, queries, node_flip(call, keys)), scale),
          scores = joined_heads(call, grouped);
    Array never = like(call, scores, -INFINITY);
    Dims dims = dims_of(call, scores);
    if (mask.id) {
        if (!rank_of(call, mask)) NODE_REFUSE(call, "its mask has no axis");
        array_unify(arrays, dims_of(call, mask).at[rank_of(call, mask) - 1], dims.at[3], true);
        scores =
            type_of(call, mask) == TYPE_TRUTH ? either(call, mask, scores, never) : plus(call, scores, mask);
    }
    if (node_integer(call, "is_causal", 0))
        scores = either(
            call,
            meet(call, EXPR_LESS_EQUAL, array_positions(arrays, dims, 3), array_positions(arrays, dims, 2)),
            scores, never);
    /* A query that may see no key gives zeros. */
    Array blind = with(call, EXPR_EQUAL, node_reduce(call, EXPR_MAX, scores, 8), -INFINITY),
          weights = node_softmax(call, scores, 8);
    if (mask.id) weights = either(call, blind, like(call, weights, 0), weights);
    Array result =
        joined_heads(call, node_matmul(call, array_reshape(arrays, weights, dims_of(call, grouped)), values));
    if (rank_of(call, call->inputs[0]) == 4) return result;
    dims = dims_of(call, result = array_move_axis(arrays, result, 1, 2));
    return array_reshape(arrays, result, (Dims){3, {dims.at[0], dims.at[1], dims_span(arrays, &dims, 2, 4)}});
}

const ArrayOperator arrays_product_operators[] = {
    {"Attention", 3, lower_attention, 0, 0},
    {"Einsum", 1, lower_einsum, 0, ~0U},
    {"Gemm", 2, lower_gemm, 0, 7},
    {"MatMul", 2, lower_matmul, 0, 3},
    {0},
};
