/* Reading a node's attributes and the sizes among its inputs, and checking its values. */
#include "compiler/front/arrays/node.h"

enum { LONGEST_LIST = 1024 };

const OnnxAttribute *node_attribute(const NodeCall *call, const char *name) {
    return name ? onnx_find_attribute(call->node->attributes, (Bytes){name, strlen(name)}) : NULL;
}

double node_number(const NodeCall *call, const char *name, double fallback) {
    const OnnxAttribute *attribute = node_attribute(call, name);
    return !attribute ? fallback : attribute->numbers.count ? attribute->numbers.items[0] : 0;
}

int64_t node_integer(const NodeCall *call, const char *name, int64_t fallback) {
    return node_fixed(call,
                      expr_number(node_exprs(call), SORT_INTEGER, node_number(call, name, (double)fallback)));
}

bool node_text_is(const NodeCall *call, const char *name, const char *text) {
    const OnnxAttribute *attribute = node_attribute(call, name);
    return bytes_equal(attribute ? attribute->text : (Bytes){0}, text);
}

int node_check_axis(const NodeCall *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank || rank > ARRAY_RANK)
        NODE_REFUSE(call, "there is no axis %lld among %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

int node_axis(const NodeCall *call, int64_t fallback, int rank) {
    return node_check_axis(call, node_integer(call, "axis", fallback), rank);
}

static _Noreturn void refuse_data(const NodeCall *call) {
    NODE_REFUSE(call, "an axis, a bound or an extent depends on values%s",
                call->scope->import->is_from_jax ? "" : "; bind the inputs that it comes from as constants");
}

/* Larger numbers only ever mean "no bound". */
static Expr cut_off(const NodeCall *call, Expr size, int64_t most) {
    int64_t number;
    if (!expr_is_integer(node_exprs(call), size, &number)) return size;
    return size_of(call, number > most ? most : number < -most ? -most : number);
}

SizeList node_sizes(const NodeCall *call, size_t input, const char *attribute) {
    Exprs *exprs = node_exprs(call);
    Array list = input < call->node->inputs.count ? call->inputs[input] : (Array){0};
    const OnnxAttribute *found = node_attribute(call, attribute);
    int64_t count = found ? (int64_t)found->numbers.count : 0;
    if ((list.id &&
         !expr_is_integer(exprs, dims_size(call->arrays, &array_node(call->arrays, list)->dims), &count)) ||
        count < 0 || count > LONGEST_LIST)
        NODE_REFUSE(call, "input %zu should be a short list", input);
    Expr *items = NEW(call->arrays->arena, Expr, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with no list the count is the attribute's. */
        items[i] = list.id ? array_entry_at(call->arrays, as_type(call, list, TYPE_INDEX), i)
                           : expr_number(exprs, SORT_INTEGER, found->numbers.items[i]);
        if (!sizes_can_evaluate(exprs, items[i])) refuse_data(call);
        items[i] = cut_off(call, items[i], INT32_MAX);
    }
    return (SizeList){items, (size_t)count};
}

Expr node_extent(const NodeCall *call, Expr extent) {
    array_demand(call->arrays, sizes_meet(call, EXPR_LESS_EQUAL, size_of(call, 0), extent), true,
                 "an extent is negative");
    return extent;
}

Dims node_shape(const NodeCall *call, size_t input) {
    SizeList list = node_sizes(call, input, NULL);
    Dims dims = {0};
    for (size_t i = 0; i < list.count; i++) dims_add(call->arrays, &dims, node_extent(call, list.items[i]));
    return dims;
}

int64_t node_fixed(const NodeCall *call, Expr size) {
    int64_t number;
    if (!expr_is_integer(node_exprs(call), cut_off(call, size, INT32_MAX), &number))
        NODE_REFUSE(call, "an axis or a step is not a constant");
    return number;
}

Array node_scalar(const NodeCall *call, size_t input) {
    return array_reshape(call->arrays, call->inputs[input], (Dims){0});
}

uint32_t node_axes(const NodeCall *call, size_t input, int rank) {
    SizeList list = node_sizes(call, input, "axes");
    uint32_t axes = 0;
    for (size_t i = 0; i < list.count; i++) {
        int axis = node_check_axis(call, node_fixed(call, list.items[i]), rank);
        if (axes >> axis & 1) NODE_REFUSE(call, "axis %d is listed twice", axis);
        axes |= 1U << axis;
    }
    return axes;
}

void node_require(const NodeCall *call, Array truth, const char *cause) {
    Arrays *arrays = call->arrays;
    ArrayScope *scope = call->scope;
    if (scope->import->is_from_jax || expr_equals(arrays->exprs, array_uniform(arrays, truth), 1)) return;
    Array fails =
        array_reduce(arrays, EXPR_MAX, of(call, EXPR_NOT, truth), axes_between(0, rank_of(call, truth)));
    if (!scope->nesting && expr_equals(arrays->exprs, array_uniform(arrays, fails), 1))
        NODE_REFUSE(call, "%s", cause);
    if (scope->taken.id) fails = meet(call, EXPR_AND, fails, scope->taken);
    Array *fault = &scope->import->fault;
    *fault = either(call, meet(call, EXPR_AND, fails, with(call, EXPR_EQUAL, *fault, 0)),
                    like(call, *fault, array_fault(arrays, cause)), *fault);
}

/* The result is computed again in a wider type: in 64 bits, or else as a real, which tells its size. */
Array node_lower_exactly(const NodeCall *call, const ArrayOperator *row) {
    static const char cause[] = "an integer overflows its type";
    Array result = row->lower(call);
    const ArrayNode *node = array_node(call->arrays, result);
    bool may_wrap =
        node->type == TYPE_REAL || node->type == TYPE_TRUTH || wire_type_size(node->type) < sizeof(int32_t);
    if (!row->counted || may_wrap || !node->varies || call->scope->import->is_from_jax) return result;
    size_t count = call->node->inputs.count;
    Array *inputs = arena_copy(call->arrays->arena, call->inputs, count + NODE_SPARE_INPUTS, sizeof *inputs);
    for (size_t i = 0; i < count; i++)
        if (inputs[i].id && row->counted >> (i < 31 ? i : 31) & 1)
            inputs[i] = as_type(call, inputs[i], node->type == TYPE_INDEX ? TYPE_REAL : TYPE_INDEX);
    NodeCall wider = *call;
    wider.inputs = inputs;
    Array exact = row->lower(&wider);
    node_require(call,
                 node->type == TYPE_INDEX ? with(call, EXPR_LESS, of(call, EXPR_ABS, exact), 0x1p62)
                                          : meet(call, EXPR_EQUAL, exact, as_type(call, result, TYPE_INDEX)),
                 cause);
    return result;
}
