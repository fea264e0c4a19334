/* StableHLO's reductions, windows, products and ranks. */
#include <math.h>

#include "compiler/front/stablehlo/translate.h"

const char *hlo_combiner(const HloCall *call, const HloRegion *region) {
    const HloStatement *first = region->statements.items;
    size_t count = region->statements.count;
    const Bytes *own = region->arguments.items;
    if (region->arguments.count == 2 && count && count <= 2 && first[count - 1].operands.count == 1) {
        Bytes returned = first[count - 1].operands.items[0];
        if (count == 1 && bytes_same(returned, own[1])) return "";
        if (count == 2 && first->results.count == 1 && bytes_same(first->results.items[0], returned) &&
            first->operands.count == 2 && bytes_same(first->operands.items[0], own[0]) &&
            bytes_same(first->operands.items[1], own[1]))
            return bytes_string(call->arena, hlo_short_name(first->name));
    }
    HLO_REFUSE(call->arena, "it may combine values only by one operation, such as a sum or a maximum");
}

double hlo_neutral(const char *combiner, int64_t element) {
    bool is_signed =
        element == ONNX_INT8 || element == ONNX_INT16 || element == ONNX_INT32 || element == ONNX_INT64;
    double span = element == ONNX_BOOL ? 2
                  : element == ONNX_FLOAT || element == ONNX_DOUBLE
                      ? INFINITY
                      : ldexp(1, 8 * (int)wire_type_size(element) - is_signed);
    if (!strcmp(combiner, "maximum")) return is_signed || isinf(span) ? -span : 0;
    return !strcmp(combiner, "minimum") ? span - 1
                                        : !strcmp(combiner, "multiply") || !strcmp(combiner, "and");
}

/* Reduces some axes away, and then combines with the first value. Truth values are reduced as integers. */
static OnnxName reduce_with(const HloCall *call, const char *combiner, HloValue value, HloList axes,
                            const HloValue *first) {
    static const char *const reductions[][4] = {{"add", "ReduceSum", "Add", "Max"},
                                                {"multiply", "ReduceProd", "Mul", "Min"},
                                                {"maximum", "ReduceMax", "Max", "Max"},
                                                {"minimum", "ReduceMin", "Min", "Min"},
                                                {"or", NULL, NULL, "Max"},
                                                {"and", NULL, NULL, "Min"}};
    int64_t element = value.type.element;
    bool is_truth = element == ONNX_BOOL;
    for (size_t i = 0; i < COUNT_OF(reductions); i++) {
        const char *pairwise = reductions[i][is_truth ? 3 : 2];
        if (strcmp(combiner, reductions[i][0]) != 0 || !pairwise) continue;
        value.name = onnx_cast(call, &value, is_truth ? ONNX_INT32 : element);
        if (is_truth) value.type.element = ONNX_INT32;
        const char *op = is_truth ? text_format(call->arena, "Reduce%s", pairwise) : reductions[i][1];
        if (axes.count)
            value.name =
                ONNX_WITH(call, ONNX_SET(call, "keepdims", 0), op, value.name, onnx_list(call, axes));
        if (is_truth || !first->is_number || first->number != hlo_neutral(combiner, element))
            value.name = ONNX(call, pairwise, value.name, onnx_cast(call, first, value.type.element));
        return onnx_cast(call, &value, element);
    }
    HLO_REFUSE(call->arena, "a reduction by '%s' is not supported", combiner);
}

/* JAX finds the position of an extreme by reducing the values together with their positions. */
static OnnxName find_extreme(const HloCall *call, HloList axes) {
    static const char *const pattern[] = {"compare", "compare", "or",     "compare", "compare",
                                          "and",     "or",      "select", "select",  "return"};
    const HloRegion *region = call->statement->regions.items;
    bool fits = call->operand_count == 4 && call->result_count == 2 && axes.count == 1 &&
                call->statement->regions.count && region->statements.count == COUNT_OF(pattern) &&
                region->statements.items->words.count && call->operands[2].iota == axes.at[0] + 1;
    for (size_t i = 0; fits && i < COUNT_OF(pattern); i++)
        fits = bytes_equal(hlo_short_name(region->statements.items[i].name), pattern[i]);
    if (!fits)
        HLO_REFUSE(call->arena, "of the reductions of several tensors only argmax and argmin are supported");
    bool largest = bytes_equal(region->statements.items->words.items[0], "GT");
    const HloValue *values = call->operands;
    OnnxName keys =
        onnx_cast(call, values, values->type.element == ONNX_BOOL ? ONNX_INT32 : values->type.element);
    OnnxName position = ONNX_WITH(call, onnx_with_integer(ONNX_SET(call, "keepdims", 0), "axis", axes.at[0]),
                                  largest ? "ArgMax" : "ArgMin", keys);
    call->results[1].name =
        onnx_cast(call, &(HloValue){position, .type.element = ONNX_INT64}, call->results[1].type.element);
    return reduce_with(call, largest ? "maximum" : "minimum", *values, axes, &call->operands[1]);
}

static OnnxName translate_reduce(const HloCall *call) {
    const HloStatement *statement = call->statement;
    HloList axes = hlo_axes(call, "dimensions", call->operands->type.rank, NULL);
    if (call->operand_count > 2) return find_extreme(call, axes);
    if (!statement->regions.count &&
        (statement->words.count < 2 || !bytes_equal(statement->words.items[0], "applies")))
        HLO_REFUSE(call->arena, "it names no way to combine values");
    const char *combiner = statement->regions.count
                               ? hlo_combiner(call, statement->regions.items)
                               : bytes_string(call->arena, hlo_short_name(statement->words.items[1]));
    return reduce_with(call, combiner, call->operands[0], axes, &call->operands[1]);
}

/* Windows */

/* The sizes and the amounts of padding may depend on those of the arguments. */
typedef struct {
    const char *combiner;
    HloValue sizes, padding; /* The second has a pair for each axis. */
    HloList strides, gaps, dilations;
} Pooling;

static HloValue constant_list(const HloCall *call, HloList list) {
    Expr *entries = NEW(call->arena, Expr, (size_t)list.count);
    for (int i = 0; i < list.count; i++) entries[i] = expr_integer(call->translation->exprs, list.at[i]);
    return (HloValue){onnx_list(call, list), {ONNX_INT64, 1, {list.count}}, .entries = entries};
}

static HloValue flat_list(const HloCall *call, size_t number, int count) {
    HloValue list = call->operands[number];
    if (list.is_data || hlo_size(&list.type) != count || list.type.element == ONNX_BOOL)
        HLO_REFUSE(call->arena, "its window and padding must follow from the sizes of the arguments");
    list.name = ONNX(call, "Reshape", list.name, onnx_list(call, (HloList){1, {count}}));
    list.type = (HloType){list.type.element, 1, {count}};
    return list;
}

/* The first or the second of each pair, after so many zeros. */
static OnnxName pad_side(const HloCall *call, const HloValue *pairs, int side, int zeros) {
    OnnxName amounts[HLO_MOST_ENTRIES];
    int count = zeros + (int)pairs->type.dims[0] / 2;
    for (int axis = 0; axis < count; axis++)
        amounts[axis] =
            axis < zeros ? onnx_index(call, 0) : onnx_entry(call, pairs, 2 * (axis - zeros) + side);
    return onnx_stack(call, amounts, count);
}

static OnnxName pad_by_pairs(const HloCall *call, const HloValue *value, OnnxName filler,
                             const HloValue *pairs, HloList dilations) {
    int zeros = value->type.rank - dilations.count;
    HloList gaps = {.count = value->type.rank};
    for (int axis = zeros; axis < gaps.count; axis++) gaps.at[axis] = dilations.at[axis - zeros] - 1;
    return hlo_pad(call, value, filler, pad_side(call, pairs, 0, zeros), pad_side(call, pairs, 1, zeros),
                   gaps);
}

/* JAX writes a running sum as a window as long as its axis, with all but one position of it in the padding.
 */
static OnnxName running_total(const HloCall *call, const Pooling *pooling) {
    Exprs *exprs = call->translation->exprs;
    const HloValue *value = call->operands;
    int along = -1;
    if (!pooling->sizes.entries || !pooling->padding.entries) return NULL;
    bool reverse = false;
    for (int axis = 0; axis < value->type.rank; axis++) {
        Expr spare = expr_shift(exprs, pooling->sizes.entries[axis], -1),
             low = pooling->padding.entries[2 * axis], high = pooling->padding.entries[2 * axis + 1];
        bool has_low = !expr_equals(exprs, low, 0), has_high = !expr_equals(exprs, high, 0);
        if (pooling->strides.at[axis] != 1 || pooling->gaps.at[axis] != 1 ||
            pooling->dilations.at[axis] != 1 || (has_low && has_high) ||
            !expr_same(spare, has_low ? low : high))
            return NULL;
        if (!has_low && !has_high) continue;
        if (along >= 0 ||
            (value->type.dims[axis] < 0 ? !expr_node(exprs, spare)->sizes
                                        : !expr_equals(exprs, spare, (double)value->type.dims[axis] - 1)))
            return NULL;
        along = axis;
        reverse = has_high;
    }
    bool sums = !strcmp(pooling->combiner, "add");
    if (along < 0 || !(sums || !strcmp(pooling->combiner, "multiply")) || !call->operands[1].is_number ||
        call->operands[1].number != !sums || value->type.element == ONNX_BOOL)
        return NULL;
    if (value->type.dims[along] < 0)
        hlo_assert(call,
                   ONNX(call, "LessOrEqual", onnx_extent(call, value, along),
                        onnx_entry(call, &pooling->sizes, along)),
                   "a window of symbolic size must span its axis");
    if (!sums) call->translation->opset = WIRE_LATEST_OPSET;
    return ONNX_WITH(call, ONNX_SET(call, "reverse", reverse), sums ? "CumSum" : "CumProd", value->name,
                     onnx_index(call, along));
}

/* Each axis with a window is gathered as [place, entry of the window], and the second is reduced. */
static OnnxName pool(const HloCall *call, const Pooling *pooling) {
    OnnxName total = running_total(call, pooling);
    if (total) return total;
    const HloValue *first = &call->operands[1];
    if (!first->is_number || first->number != hlo_neutral(pooling->combiner, first->type.element))
        HLO_REFUSE(call->arena, "its first value must leave others as they are");
    HloValue value = *call->operands;
    value.name = pad_by_pairs(call, &value, first->name, &pooling->padding, pooling->gaps);
    for (int axis = 0; axis < value.type.rank; axis++) {
        if (pooling->sizes.entries &&
            expr_equals(call->translation->exprs, pooling->sizes.entries[axis], 1) &&
            pooling->strides.at[axis] == 1)
            continue;
        value.type.dims[axis] = -1;
        OnnxName size = onnx_entry(call, &pooling->sizes, axis),
                 dilation = onnx_index(call, pooling->dilations.at[axis]);
        OnnxName end = ONNX(call, "Sub", onnx_extent(call, &value, axis),
                            ONNX(call, "Mul", ONNX(call, "Sub", size, onnx_index(call, 1)), dilation));
        OnnxName starts = onnx_unsqueeze(
            call, ONNX(call, "Range", onnx_index(call, 0), end, onnx_index(call, pooling->strides.at[axis])),
            2);
        value.name =
            ONNX_WITH(call, ONNX_SET(call, "axis", axis), "Gather", value.name,
                      ONNX(call, "Add", starts, ONNX(call, "Mul", onnx_range(call, size), dilation)));
        value.name = reduce_with(call, pooling->combiner, value, (HloList){1, {axis + 1}}, first);
    }
    return value.name;
}

static OnnxName translate_window(const HloCall *call) {
    int rank = call->operands->type.rank;
    if (call->operand_count != 2 || !call->statement->regions.count)
        HLO_REFUSE(call->arena, "it must reduce one tensor");
    return pool(call, &(Pooling){hlo_combiner(call, call->statement->regions.items),
                                 constant_list(call, hlo_list_of(call, "window_dimensions", rank, 1)),
                                 constant_list(call, hlo_list_of(call, "padding", 2 * rank, 0)),
                                 hlo_list_of(call, "window_strides", rank, 1),
                                 hlo_list_of(call, "base_dilations", rank, 1),
                                 hlo_list_of(call, "window_dilations", rank, 1)});
}

static OnnxName translate_dynamic_window(const HloCall *call) {
    int rank = call->operands->type.rank;
    if (call->operand_count != 7) HLO_REFUSE(call->arena, "it must reduce one tensor");
    const HloStatement *reducer = hlo_named_function(call, "called_computations");
    return pool(call, &(Pooling){hlo_combiner(call, reducer->regions.items), flat_list(call, 2, rank),
                                 flat_list(call, 6, 2 * rank), hlo_known_list(call, 3, rank),
                                 hlo_known_list(call, 4, rank), hlo_known_list(call, 5, rank)});
}

/* Products */

/* One of the three lists of a convolution's axes, such as [b, 0, 1, f]. Gives the axis of the first letter,
 * of the second, and then of each number. */
static HloList read_layout(const HloCall *call, Bytes *text, const char *letters, int rank) {
    HloList order = {.count = rank};
    for (int i = 0; i < rank; i++) order.at[i] = -1;
    size_t at = 0;
    while (at < text->size && at < 80 && text->bytes[at] != '[') at++;
    for (int axis = 0; ++at < text->size && text->bytes[at] != ']' && at < 160;) {
        char letter = text->bytes[at];
        int place = letter == letters[0]             ? 0
                    : letter == letters[1]           ? 1
                    : letter >= '0' && letter <= '9' ? 2 + letter - '0'
                                                     : -1;
        if (place >= 0 && place < rank) order.at[place] = axis++;
    }
    if (at < text->size) *text = (Bytes){text->bytes + at, text->size - at};
    return hlo_check_axes(call, order, rank, NULL);
}

static HloValue reordered(const HloCall *call, const HloValue *value, HloList order) {
    HloValue moved = {onnx_transpose(call, onnx_cast(call, value, call->results->type.element), order),
                      .type = value->type};
    for (int axis = 0; axis < order.count; axis++) moved.type.dims[axis] = value->type.dims[order.at[axis]];
    return moved;
}

/* In its general form the attributes have longer names. */
static HloList window_list(const HloCall *call, const char *key, const char *long_key, int count,
                           int64_t fallback) {
    return hlo_list_of(call, hlo_attribute(call->statement, key).bytes ? key : long_key, count, fallback);
}

static OnnxName translate_convolution(const HloCall *call) {
    int rank = call->operands->type.rank, spatial = rank - 2;
    Bytes text = hlo_attribute(call->statement, "dim_numbers");
    if (!text.bytes) text = hlo_attribute(call->statement, "dimension_numbers");
    if (spatial < 1 || call->operands[1].type.rank != rank || !text.bytes ||
        hlo_list_of(call, "batch_group_count", 1, 1).at[0] != 1)
        HLO_REFUSE(call->arena, "it needs a spatial axis, and may have no groups in its batch");
    HloValue input = reordered(call, &call->operands[0], read_layout(call, &text, "bf", rank));
    HloValue weights = reordered(call, &call->operands[1], read_layout(call, &text, "oi", rank));
    HloList order = read_layout(call, &text, "bf", rank), back = order,
            reversed = window_list(call, "reverse", "window_reversal", spatial, 0);
    for (int axis = 0; axis < rank; axis++) back.at[order.at[axis]] = axis;
    for (int axis = 0; axis < spatial; axis++)
        if (reversed.at[axis]) HLO_REFUSE(call->arena, "a reversed window is not supported");
    HloValue pairs = call->operand_count > 2
                         ? flat_list(call, 2, 2 * spatial)
                         : constant_list(call, window_list(call, "pad", "padding", 2 * spatial, 0));
    OnnxName padded = pad_by_pairs(call, &input, onnx_number(call, call->results->type.element, 0), &pairs,
                                   window_list(call, "lhs_dilate", "lhs_dilation", spatial, 1));
    Text attributes =
        onnx_with_list(ONNX_SET(call, "group", hlo_list_of(call, "feature_group_count", 1, 1).at[0]),
                       "strides", window_list(call, "stride", "window_strides", spatial, 1));
    attributes =
        onnx_with_list(attributes, "dilations", window_list(call, "rhs_dilate", "rhs_dilation", spatial, 1));
    return onnx_transpose(call, ONNX_WITH(call, attributes, "Conv", padded, weights.name), back);
}

/* Gives the axes of an attribute such as [0, 1] x [2, 0] the same letters on both sides. Returns the next
 * letter. */
static char pair_axes(const HloCall *call, const char *key, char terms[2][HLO_RANK + 1], char letter) {
    Bytes text = hlo_attribute(call->statement, key);
    HloList axes[2];
    for (int side = 0; side < 2; side++)
        axes[side] =
            hlo_check_axes(call, hlo_read_list(call->arena, &text), call->operands[side].type.rank, NULL);
    if (axes[0].count != axes[1].count) HLO_REFUSE(call->arena, "its '%s' differ in length", key);
    for (int i = 0; i < axes->count; i++) terms[0][axes[0].at[i]] = terms[1][axes[1].at[i]] = letter++;
    return letter;
}

static OnnxName translate_dot(const HloCall *call) {
    if (hlo_attribute(call->statement, "dot_dimension_numbers").bytes)
        HLO_REFUSE(call->arena, "its generic form is not supported");
    char terms[2][HLO_RANK + 1] = {0}, result[3 * HLO_RANK + 1] = {0}, *next = result;
    char summed = pair_axes(call, "batching_dims", terms, 'a'),
         letter = pair_axes(call, "contracting_dims", terms, summed);
    for (char shared = 'a'; shared < summed; shared++) *next++ = shared;
    for (int side = 0; side < 2; side++)
        for (int axis = 0; axis < call->operands[side].type.rank; axis++)
            if (!terms[side][axis]) *next++ = terms[side][axis] = letter++;
    int64_t element = call->results->type.element;
    Text equation = onnx_with_text(onnx_no_attributes(call), "equation",
                                   text_format(call->arena, "%s,%s->%s", terms[0], terms[1], result));
    return ONNX_WITH(call, equation, "Einsum", onnx_cast(call, &call->operands[0], element),
                     onnx_cast(call, &call->operands[1], element));
}

/* Ranks */

/* Gives the values and their positions. */
static void take_top(const HloCall *call, OnnxName count, int axis, bool largest, OnnxName found[2]) {
    onnx_node_with_outputs(call->translation,
                           onnx_with_integer(ONNX_SET(call, "axis", axis), "largest", largest), "TopK",
                           ONNX_INPUTS(call->operands->name, onnx_stack(call, &count, 1)), found, 2);
}

static OnnxName translate_top_k(const HloCall *call) {
    int axis = call->operands->type.rank - 1;
    if (call->result_count != 2 || axis < 0 || call->results->type.rank != axis + 1)
        HLO_REFUSE(call->arena, "it needs an axis, and two results");
    OnnxName found[2] = {0};
    take_top(call,
             call->operand_count > 1 ? onnx_cast(call, &call->operands[1], ONNX_INT64)
                                     : onnx_index(call, call->results->type.dims[axis]),
             axis, true, found);
    call->results[1].name =
        onnx_cast(call, &(HloValue){found[1], .type.element = ONNX_INT64}, call->results[1].type.element);
    return found[0];
}

/* JAX's order ascends, and treats the two zeros alike and NaN as largest. */
static OnnxName translate_sort(const HloCall *call) {
    const HloRegion *region = call->statement->regions.items;
    size_t count = call->statement->regions.count ? region->statements.count : 0;
    bool fits = count >= 2 && call->result_count == call->operand_count &&
                region->arguments.count == 2 * call->operand_count &&
                region->statements.items[count - 2].words.count &&
                bytes_equal(region->statements.items[count - 2].words.items[0], "LT");
    for (size_t i = 0; fits && i < count; i++)
        for (size_t j = 0; j < region->statements.items[i].operands.count; j++)
            for (size_t other = 2; other < region->arguments.count && other < 4; other++)
                fits &= !bytes_same(region->statements.items[i].operands.items[j],
                                    region->arguments.items[other]);
    if (!fits) HLO_REFUSE(call->arena, "it may only sort by one key, in ascending order");
    int axis = hlo_axis(call, "dimension", call->operands->type.rank);
    OnnxName found[2] = {0};
    take_top(call, onnx_extent(call, call->operands, axis), axis, false, found);
    for (size_t i = 1; i < call->operand_count; i++)
        call->results[i].name =
            ONNX_WITH(call, ONNX_SET(call, "axis", axis), "GatherElements", call->operands[i].name, found[1]);
    return found[0];
}

const HloOperation hlo_reduce_operations[] = {
    {"convolution", 2, translate_convolution, NULL},
    {"dot_general", 2, translate_dot, NULL},
    {"dynamic_conv", 3, translate_convolution, NULL},
    {"dynamic_reduce_window", 7, translate_dynamic_window, NULL},
    {"dynamic_top_k", 2, translate_top_k, NULL},
    {"reduce", 2, translate_reduce, NULL},
    {"reduce_window", 2, translate_window, NULL},
    {"sort", 1, translate_sort, NULL},
    {"top_k", 1, translate_top_k, NULL},
    {"topk", 1, translate_top_k, NULL},
    {0},
};
