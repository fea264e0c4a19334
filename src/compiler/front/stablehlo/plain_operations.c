/* StableHLO's constants, elementwise operations and changes of shape. */
#include <math.h>

#include "compiler/front/stablehlo/translate.h"

static OnnxName operand(const HloCall *call, size_t number) { return call->operands[number].name; }
static OnnxName like_operand(const HloCall *call, double number) {
    return onnx_number(call, call->operands->type.element, number);
}

/* How many entries of the result can be followed as formulas, or 0. */
static size_t short_size(const HloCall *call) {
    double size = hlo_size(&call->results->type);
    return size > 0 && size <= HLO_MOST_ENTRIES && !hlo_is_real(&call->results->type) ? (size_t)size : 0;
}

static bool has_entries(const HloCall *call, size_t number, size_t count) {
    return count && call->operands[number].entries && hlo_size(&call->operands[number].type) == (double)count;
}

static HloList fixed_shape(const HloCall *call) {
    const HloType *type = &call->results->type;
    HloList shape = {.count = type->rank};
    if (hlo_size(type) < 0) HLO_REFUSE(call->arena, "its result needs a fixed shape");
    memcpy(shape.at, type->dims, (size_t)type->rank * sizeof *shape.at);
    return shape;
}

/* From the operand of that number, if it has one. */
static OnnxName result_shape(const HloCall *call, size_t number) {
    if (number >= call->operand_count || hlo_size(&call->results->type) >= 0)
        return onnx_list(call, fixed_shape(call));
    return onnx_cast(call, &call->operands[number], ONNX_INT64);
}

static double entry_number(int64_t element, const char *raw) {
    size_t width = wire_type_size(element);
    union {
        uint64_t bits;
        double wide;
    } entry = {protobuf_little_endian(raw, width)};
    union {
        uint32_t bits;
        float narrow;
    } single = {(uint32_t)entry.bits};
    if (element == ONNX_FLOAT || element == ONNX_DOUBLE)
        return element == ONNX_FLOAT ? single.narrow : entry.wide;
    bool is_signed =
        element == ONNX_INT8 || element == ONNX_INT16 || element == ONNX_INT32 || element == ONNX_INT64;
    return (double)(int64_t)(is_signed && entry.bits >> (8 * width - 1)
                                 ? entry.bits | UINT64_MAX << (8 * width - 1)
                                 : entry.bits);
}

static OnnxName translate_constant(const HloCall *call) {
    HloTranslation *translation = call->translation;
    HloValue *result = call->results;
    const HloType *type = &result->type;
    uint32_t known = intern(&translation->literals, (const void *)&call->statement, sizeof(void *));
    if (known == translation->literal_values.count) {
        Bytes raw = hlo_literal(call->arena, call->statement->literal, type);
        size_t width = wire_type_size(type->element), count = short_size(call);
        if ((result->is_number = raw.size == width)) result->number = entry_number(type->element, raw.bytes);
        Expr *entries = NEW(call->arena, Expr, count);
        for (size_t i = 0; i < count; i++)
            entries[i] =
                expr_number(translation->exprs, type->element == ONNX_BOOL ? SORT_TRUTH : SORT_INTEGER,
                            entry_number(type->element, raw.bytes + (result->is_number ? 0 : i * width)));
        if (count) result->entries = entries;
        HloType stored =
            result->is_number && hlo_size(type) != 1 ? (HloType){.element = type->element} : *type;
        result->name = onnx_initializer(translation, &stored, raw, hlo_is_real(type) && !result->is_number);
        PUSH(call->arena, translation->literal_values, *result);
    }
    *result = translation->literal_values.items[known];
    return result->is_number && hlo_size(type) != 1
               ? ONNX(call, "Expand", result->name, result_shape(call, 0))
               : result->name;
}

static OnnxName translate_unary(const HloCall *call) { return ONNX(call, call->onnx, operand(call, 0)); }

static void follow_entries(const HloCall *call, ExprOp op, bool swapped) {
    size_t count = short_size(call);
    if (!has_entries(call, 0, count) || !has_entries(call, 1, count) ||
        call->operands[0].type.element == ONNX_BOOL || call->operands[1].type.element == ONNX_BOOL)
        return;
    bool compares = op >= EXPR_LESS;
    if (compares != (call->results->type.element == ONNX_BOOL)) return;
    Expr *entries = NEW(call->arena, Expr, count);
    for (size_t i = 0; i < count; i++)
        entries[i] = expr_binary(call->translation->exprs, op, call->operands[swapped].entries[i],
                                 call->operands[!swapped].entries[i]);
    call->results->entries = entries;
}

static OnnxName translate_binary(const HloCall *call) {
    const char *op = call->onnx;
    if (call->results->type.element == ONNX_BOOL)
        op = !strcmp(op, "Add") || !strcmp(op, "Max")   ? "Or"
             : !strcmp(op, "Mul") || !strcmp(op, "Min") ? "And"
                                                        : op;
    if (!strcmp(op, "Add") || !strcmp(op, "Sub") || !strcmp(op, "Mul"))
        follow_entries(call, *op == 'A' ? EXPR_ADD : *op == 'S' ? EXPR_SUB : EXPR_MUL, false);
    return ONNX_WITH(call, !strcmp(op, "Mod") ? ONNX_SET(call, "fmod", 1) : onnx_no_attributes(call), op,
                     operand(call, 0), operand(call, 1));
}

static OnnxName translate_logic(const HloCall *call) {
    const char *op = call->results->type.element == ONNX_BOOL
                         ? call->onnx
                         : text_format(call->arena, "Bitwise%s", call->onnx);
    return call->operand_count > 1 ? ONNX(call, op, operand(call, 0), operand(call, 1))
                                   : ONNX(call, op, operand(call, 0));
}

/* In a total order NaN is the largest number. JAX makes zeros and NaNs positive before it compares so. */
static OnnxName compare_nans(const HloCall *call, const char *comparison) {
    HloValue first = {ONNX(call, "IsNaN", operand(call, 0)), .type.element = ONNX_BOOL},
             second = {ONNX(call, "IsNaN", operand(call, 1)), .type.element = ONNX_BOOL};
    OnnxName holds =
        ONNX(call, comparison, onnx_cast(call, &first, ONNX_INT32), onnx_cast(call, &second, ONNX_INT32));
    return ONNX(call, "And", ONNX(call, "Or", first.name, second.name), holds);
}

static OnnxName translate_compare(const HloCall *call) {
    static const char *const directions[][2] = {{"EQ", "Equal"},   {"NE", "Equal"},
                                                {"LT", "Less"},    {"LE", "LessOrEqual"},
                                                {"GT", "Greater"}, {"GE", "GreaterOrEqual"}};
    const Names *words = &call->statement->words;
    bool is_total = words->count > 1 && bytes_equal(words->items[1], "TOTALORDER");
    for (size_t i = 0; words->count && i < COUNT_OF(directions); i++) {
        if (!bytes_equal(words->items[0], directions[i][0])) continue;
        if (!i) follow_entries(call, EXPR_EQUAL, false);
        int64_t element =
            call->operands->type.element == ONNX_BOOL && i > 1 ? ONNX_INT32 : call->operands->type.element;
        OnnxName truth = ONNX(call, directions[i][1], onnx_cast(call, &call->operands[0], element),
                              onnx_cast(call, &call->operands[1], element));
        if (is_total) truth = ONNX(call, "Or", truth, compare_nans(call, directions[i][1]));
        return i == 1 ? ONNX(call, "Not", truth) : truth;
    }
    HLO_REFUSE(call->arena, "it names no direction, such as LT");
}

static OnnxName translate_convert(const HloCall *call) {
    const HloValue *from = call->operands;
    HloValue *result = call->results;
    if (has_entries(call, 0, short_size(call)) && from->type.element != ONNX_BOOL &&
        wire_type_size(result->type.element) >= sizeof(int32_t))
        result->entries = from->entries;
    result->is_number = from->is_number && (from->number == 0 || from->number == 1 ||
                                            (hlo_is_real(&from->type) && hlo_is_real(&result->type)));
    result->number = from->number;
    return onnx_cast(call, from, result->type.element);
}

static OnnxName translate_select(const HloCall *call) {
    return ONNX(call, "Where", operand(call, 0), operand(call, 1), operand(call, 2));
}
static OnnxName translate_clamp(const HloCall *call) {
    return ONNX(call, "Min", operand(call, 2), ONNX(call, "Max", operand(call, 0), operand(call, 1)));
}
static OnnxName translate_rsqrt(const HloCall *call) {
    return ONNX(call, "Reciprocal", ONNX(call, "Sqrt", operand(call, 0)));
}
static OnnxName translate_square(const HloCall *call) {
    return ONNX(call, "Mul", operand(call, 0), operand(call, 0));
}
static OnnxName magnitude(const HloCall *call, size_t number) {
    return ONNX(call, "Abs", operand(call, number));
}
static OnnxName with_sign(const HloCall *call, OnnxName size) {
    return ONNX(call, "Mul", ONNX(call, "Sign", operand(call, 0)), size);
}

static OnnxName real_constant(const HloCall *call, double number) {
    if (!hlo_is_real(&call->operands->type)) HLO_REFUSE(call->arena, "it needs reals");
    return like_operand(call, number);
}

static OnnxName translate_is_finite(const HloCall *call) {
    return ONNX(call, "Less", magnitude(call, 0), real_constant(call, INFINITY));
}
static OnnxName translate_cbrt(const HloCall *call) {
    return with_sign(call, ONNX(call, "Pow", magnitude(call, 0), real_constant(call, 1.0 / 3)));
}

/* Halves go away from zero. */
static OnnxName translate_round(const HloCall *call) {
    OnnxName down = ONNX(call, "Floor", magnitude(call, 0)),
             stays =
                 ONNX(call, "Less", ONNX(call, "Sub", magnitude(call, 0), down), real_constant(call, 0.5));
    return with_sign(call, ONNX(call, "Where", stays, down, ONNX(call, "Add", down, like_operand(call, 1))));
}

/* The arc tangent is taken of a ratio of at most 1, whose derivative stays finite on the axes. */
static OnnxName translate_atan2(const HloCall *call) {
    OnnxName y = operand(call, 0), x = operand(call, 1), zero = real_constant(call, 0),
             steep = ONNX(call, "Less", magnitude(call, 1), magnitude(call, 0));
    OnnxName larger = ONNX(call, "Where", steep, y, x),
             below = ONNX(call, "Less", ONNX(call, "Reciprocal", y), zero);
    larger = ONNX(call, "Where", ONNX(call, "Equal", larger, zero), like_operand(call, 1), larger);
    OnnxName angle = ONNX(call, "Atan", ONNX(call, "Div", ONNX(call, "Where", steep, x, y), larger));
    OnnxName quarter = ONNX(call, "Where", ONNX(call, "Or", below, ONNX(call, "Less", y, zero)),
                            like_operand(call, -M_PI_2), like_operand(call, M_PI_2));
    OnnxName flat = ONNX(call, "Where", ONNX(call, "Less", x, zero),
                         ONNX(call, "Add", angle, ONNX(call, "Add", quarter, quarter)), angle);
    return ONNX(call, "Where", steep, ONNX(call, "Sub", quarter, angle), flat);
}

static OnnxName translate_reshape(const HloCall *call) {
    if (has_entries(call, 0, short_size(call)) && call->operands->type.element == call->results->type.element)
        call->results->entries = call->operands->entries;
    return ONNX_WITH(call, ONNX_SET(call, "allowzero", 1), "Reshape", operand(call, 0),
                     result_shape(call, 1));
}

static OnnxName translate_broadcast(const HloCall *call) {
    const HloValue *from = call->operands;
    HloValue *result = call->results;
    uint32_t filled;
    HloList axes = hlo_axes(call, "dims", result->type.rank, &filled), order = {.count = axes.count};
    if (axes.count != from->type.rank) HLO_REFUSE(call->arena, "it needs a place for each axis");
    for (int axis = 0; axis < axes.count; axis++)
        order.at[__builtin_popcount(filled & ((1U << axes.at[axis]) - 1))] = axis;
    result->is_number = from->is_number;
    result->number = from->number;
    result->iota = from->iota && from->iota <= axes.count ? (int)axes.at[from->iota - 1] + 1 : 0;
    size_t count = short_size(call);
    if (count && has_entries(call, 0, 1) && from->type.element == result->type.element) {
        Expr *entries = NEW(call->arena, Expr, count);
        for (size_t i = 0; i < count; i++) entries[i] = from->entries[0];
        result->entries = entries;
    }
    OnnxName placed = onnx_unsqueeze(call, onnx_transpose(call, from->name, order),
                                     ((1U << result->type.rank) - 1) & ~filled);
    return hlo_size(&from->type) >= 0 && hlo_size(&from->type) == hlo_size(&result->type)
               ? placed
               : ONNX(call, "Expand", placed, result_shape(call, 1));
}

static OnnxName translate_iota(const HloCall *call) {
    HloValue *result = call->results;
    int axis = hlo_axis(call, "dim", result->type.rank);
    result->iota = axis + 1;
    OnnxName count = call->operand_count ? onnx_entry(call, call->operands, axis)
                                         : onnx_index(call, fixed_shape(call).at[axis]);
    OnnxName line = onnx_cast(call, &(HloValue){onnx_range(call, count), .type.element = ONNX_INT64},
                              result->type.element);
    return ONNX(call, "Expand", onnx_unsqueeze(call, line, ((1U << result->type.rank) - 1) & ~(1U << axis)),
                result_shape(call, 0));
}

static OnnxName translate_dimension_size(const HloCall *call) {
    const HloValue *from = call->operands;
    int axis = hlo_axis(call, "dim", from->type.rank);
    call->results->is_data = false;
    if (from->sizes && from->type.dims[axis] < 0 && short_size(call) == 1 &&
        call->results->type.element != ONNX_BOOL)
        call->results->entries = &from->sizes[axis];
    return onnx_cast(call, &(HloValue){onnx_extent(call, from, axis), .type.element = ONNX_INT64},
                     call->results->type.element);
}

static OnnxName translate_transpose(const HloCall *call) {
    HloList order = hlo_axes(call, "dims", call->operands->type.rank, NULL);
    if (order.count != call->operands->type.rank) HLO_REFUSE(call->arena, "it needs a place for each axis");
    return onnx_transpose(call, operand(call, 0), order);
}

static OnnxName translate_concatenate(const HloCall *call) {
    int axis = hlo_axis(call, "dim", call->results->type.rank);
    OnnxName *parts = NEW(call->arena, OnnxName, call->operand_count);
    size_t room = axis ? 0 : short_size(call), count = 0;
    Expr *entries = NEW(call->arena, Expr, room);
    for (size_t i = 0; i < call->operand_count; i++) {
        const HloValue *part = &call->operands[i];
        parts[i] = part->name;
        if (!part->entries || part->type.element != call->results->type.element ||
            hlo_size(&part->type) > (double)(room - count))
            room = count = 0;
        for (size_t j = 0; room && (double)j < hlo_size(&part->type); j++)
            entries[count++] = part->entries[j];
    }
    if (room && count == room) call->results->entries = entries;
    return onnx_node(call, ONNX_SET(call, "axis", axis), "Concat", parts, call->operand_count);
}

static OnnxName translate_reverse(const HloCall *call) {
    HloList axes = hlo_axes(call, "dims", call->operands->type.rank, NULL), back = axes, end = axes;
    for (int i = 0; i < axes.count; i++) back.at[i] = -1, end.at[i] = INT64_MIN;
    return axes.count ? ONNX(call, "Slice", operand(call, 0), onnx_list(call, back), onnx_list(call, end),
                             onnx_list(call, axes), onnx_list(call, back))
                      : operand(call, 0);
}

/* Each entry gets a gap after it, and the last gap is cut off. */
static OnnxName open_gaps(const HloCall *call, OnnxName name, OnnxName filler, int rank, int axis,
                          int64_t gap) {
    HloList amounts = {2, {0, gap}}, last = {1, {axis + 1}}, own = {1, {axis}};
    OnnxName shape = ONNX(call, "Shape", name), extents[HLO_RANK];
    for (int other = 0; other < rank; other++)
        extents[other] = ONNX(call, "Gather", shape, onnx_index(call, other));
    extents[axis] = ONNX(call, "Mul", extents[axis], onnx_index(call, gap + 1));
    name = ONNX(call, "Pad", onnx_unsqueeze(call, name, 2U << axis), onnx_list(call, amounts), filler,
                onnx_list(call, last));
    name = ONNX_WITH(call, ONNX_SET(call, "allowzero", 1), "Reshape", name, onnx_stack(call, extents, rank));
    return ONNX(call, "Slice", name, onnx_list(call, (HloList){1, {0}}),
                onnx_list(call, (HloList){1, {-gap}}), onnx_list(call, own));
}

OnnxName hlo_pad(const HloCall *call, const HloValue *value, OnnxName filler, OnnxName low, OnnxName high,
                 HloList gaps) {
    OnnxName name = value->name;
    for (int axis = 0; axis < gaps.count; axis++) {
        if (gaps.at[axis] < 0) HLO_REFUSE(call->arena, "a gap between entries is negative");
        if (gaps.at[axis]) name = open_gaps(call, name, filler, value->type.rank, axis, gaps.at[axis]);
    }
    return value->type.rank ? ONNX(call, "Pad", name,
                                   ONNX_WITH(call, ONNX_SET(call, "axis", 0), "Concat", low, high), filler)
                            : name;
}

static OnnxName translate_pad(const HloCall *call) {
    int rank = call->operands->type.rank;
    return hlo_pad(call, call->operands, operand(call, 1), onnx_list(call, hlo_list_of(call, "low", rank, 0)),
                   onnx_list(call, hlo_list_of(call, "high", rank, 0)),
                   hlo_list_of(call, "interior", rank, 0));
}

HloList hlo_known_list(const HloCall *call, size_t number, int count) {
    HloList list = {.count = count};
    for (int i = 0; i < count; i++)
        if (!has_entries(call, number, (size_t)count) ||
            !expr_is_integer(call->translation->exprs, call->operands[number].entries[i], &list.at[i]) ||
            list.at[i] > INT32_MAX || list.at[i] < -INT32_MAX)
            HLO_REFUSE(call->arena, "its strides, dilations and gaps must be constants");
    return list;
}

static OnnxName translate_dynamic_pad(const HloCall *call) {
    return hlo_pad(call, call->operands, operand(call, 1), onnx_cast(call, &call->operands[2], ONNX_INT64),
                   onnx_cast(call, &call->operands[3], ONNX_INT64),
                   hlo_known_list(call, 4, call->operands->type.rank));
}

const HloOperation hlo_plain_operations[] = {
    {"abs", 1, translate_unary, "Abs"},
    {"acos", 1, translate_unary, "Acos"},
    {"acosh", 1, translate_unary, "Acosh"},
    {"add", 2, translate_binary, "Add"},
    {"and", 2, translate_logic, "And"},
    {"asin", 1, translate_unary, "Asin"},
    {"asinh", 1, translate_unary, "Asinh"},
    {"atan", 1, translate_unary, "Atan"},
    {"atan2", 2, translate_atan2, NULL},
    {"atanh", 1, translate_unary, "Atanh"},
    {"broadcast_in_dim", 1, translate_broadcast, NULL},
    {"cbrt", 1, translate_cbrt, NULL},
    {"ceil", 1, translate_unary, "Ceil"},
    {"clamp", 3, translate_clamp, NULL},
    {"compare", 2, translate_compare, NULL},
    {"concatenate", 1, translate_concatenate, NULL},
    {"constant", 0, translate_constant, NULL},
    {"convert", 1, translate_convert, NULL},
    {"cosh", 1, translate_unary, "Cosh"},
    {"cosine", 1, translate_unary, "Cos"},
    {"divide", 2, translate_binary, "Div"},
    {"dynamic_broadcast_in_dim", 2, translate_broadcast, NULL},
    {"dynamic_iota", 1, translate_iota, NULL},
    {"dynamic_pad", 5, translate_dynamic_pad, NULL},
    {"dynamic_reshape", 2, translate_reshape, NULL},
    {"erf", 1, translate_unary, "Erf"},
    {"exponential", 1, translate_unary, "Exp"},
    {"exponential_minus_one", 1, translate_unary, "Expm1"},
    {"floor", 1, translate_unary, "Floor"},
    {"get_dimension_size", 1, translate_dimension_size, NULL},
    {"iota", 0, translate_iota, NULL},
    {"is_finite", 1, translate_is_finite, NULL},
    {"log", 1, translate_unary, "Log"},
    {"log_plus_one", 1, translate_unary, "Log1p"},
    {"logistic", 1, translate_unary, "Sigmoid"},
    {"maximum", 2, translate_binary, "Max"},
    {"minimum", 2, translate_binary, "Min"},
    {"multiply", 2, translate_binary, "Mul"},
    {"negate", 1, translate_unary, "Neg"},
    {"not", 1, translate_logic, "Not"},
    {"or", 2, translate_logic, "Or"},
    {"pad", 2, translate_pad, NULL},
    {"power", 2, translate_binary, "Pow"},
    {"remainder", 2, translate_binary, "Mod"},
    {"reshape", 1, translate_reshape, NULL},
    {"reverse", 1, translate_reverse, NULL},
    {"round_nearest_afz", 1, translate_round, NULL},
    {"round_nearest_even", 1, translate_unary, "Round"},
    {"rsqrt", 1, translate_rsqrt, NULL},
    {"select", 3, translate_select, NULL},
    {"sign", 1, translate_unary, "Sign"},
    {"sine", 1, translate_unary, "Sin"},
    {"sinh", 1, translate_unary, "Sinh"},
    {"sqrt", 1, translate_unary, "Sqrt"},
    {"square", 1, translate_square, NULL},
    {"subtract", 2, translate_binary, "Sub"},
    {"tan", 1, translate_unary, "Tan"},
    {"tanh", 1, translate_unary, "Tanh"},
    {"transpose", 1, translate_transpose, NULL},
    {"xor", 2, translate_logic, "Xor"},
    {0},
};
