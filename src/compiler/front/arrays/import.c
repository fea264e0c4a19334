/* Lowering an ONNX graph to an array program, node by node. */
#include "compiler/front/onnx/import.h"
#include "base/text.h"
#include "compiler/front/arrays/node.h"

gradyn_type arrays_type_of(const Arrays *arrays, int64_t type) {
    if (!wire_type_size(type) || type == ONNX_UINT64)
        ARRAY_REFUSE(arrays, "the element type %lld is not supported", (long long)type);
    return type == ONNX_DOUBLE ? TYPE_REAL : (gradyn_type)type;
}

Array node_decode(Arrays *arrays, Bytes file, Bytes encoded) {
    OnnxTensor stored = wire_read_tensor(arrays->arena, file, encoded);
    Dims dims = {0};
    double size = 1;
    for (size_t axis = 0; axis < stored.dims.count; axis++) {
        dims_add(arrays, &dims, expr_number(arrays->exprs, SORT_INTEGER, stored.dims.items[axis]));
        size *= stored.dims.items[axis] < 0 ? NAN : stored.dims.items[axis];
    }
    if (size != (double)stored.numbers.count)
        ARRAY_REFUSE(arrays, "tensor '%.*s' has the shape %s but %zu numbers", BYTES_TEXT(stored.name),
                     dims_text(arrays, &dims), stored.numbers.count);
    gradyn_type type = arrays_type_of(arrays, stored.type);
    double low, high;
    expr_is_number(arrays->exprs, array_neutral(arrays, EXPR_MAX, type), &low);
    expr_is_number(arrays->exprs, array_neutral(arrays, EXPR_MIN, type), &high);
    for (size_t i = 0; type != TYPE_REAL && i < stored.numbers.count; i++) {
        double *number = &stored.numbers.items[i];
        if (type == TYPE_TRUTH)
            *number = *number != 0;
        else if (!(*number >= low && *number <= high && *number == floor(*number)))
            ARRAY_REFUSE(arrays, "tensor '%.*s' holds %g, which is not of its type", BYTES_TEXT(stored.name),
                         *number);
    }
    return array_constant(arrays, type, dims, stored.numbers.items);
}

/* Valid until a new name is met. */
static NamedArray *named(ArrayScope *scope, Bytes name) {
    uint32_t number = intern(&scope->names, name.bytes, name.size);
    if (number == scope->named.count) PUSH(scope->names.arena, scope->named, (NamedArray){0});
    return &scope->named.items[number];
}

/* In a function's body, an input that the call leaves out is absent. */
static Array fetch(ArrayScope *scope, Bytes name) {
    for (ArrayScope *owner = scope; owner; owner = owner->outer) {
        NamedArray *own = named(owner, name);
        if (!own->array.id && own->stored.bytes)
            own->array = node_decode(scope->arrays, scope->import->file, own->stored);
        if (own->array.id) return own->array;
        for (size_t i = 0; !owner->outer && i < owner->graph->inputs.count; i++)
            if (bytes_same(owner->graph->inputs.items[i].name, name)) return (Array){0};
    }
    ARRAY_REFUSE(scope->arrays, "nothing before it defines '%.*s'", BYTES_TEXT(name));
}

static void check_nesting(const ArrayScope *scope, int nesting) {
    if (nesting > ONNX_NESTING_LIMIT)
        ARRAY_REFUSE(scope->arrays, "its functions, branches and loops are nested more than %d deep",
                     ONNX_NESTING_LIMIT);
}

static void count_node(const ArrayScope *scope) {
    if (++scope->importer->nodes > ONNX_NODE_LIMIT)
        ARRAY_REFUSE(scope->arrays,
                     "the model is too large: with its calls written out it has more than %d nodes",
                     ONNX_NODE_LIMIT);
}

/* Marks every name that a node, or a graph within it, might read. */
static void need_inputs(ArrayScope *scope, const OnnxNode *node, int nesting) {
    count_node(scope);
    for (size_t i = 0; i < node->inputs.count; i++)
        named(scope, node->inputs.items[i])->is_needed |= node->inputs.items[i].size > 0;
    for (size_t i = 0; i < node->attributes.count; i++) {
        if (!node->attributes.items[i].graph.bytes) continue;
        check_nesting(scope, nesting + 1);
        OnnxModel graph =
            wire_read_graph(scope->names.arena, scope->import->file, node->attributes.items[i].graph);
        for (size_t j = 0; j < graph.outputs.count; j++)
            named(scope, graph.outputs.items[j].name)->is_needed = true;
        for (size_t j = 0; j < graph.nodes.count; j++) need_inputs(scope, &graph.nodes.items[j], nesting + 1);
    }
}

static bool is_assertion(const ArrayScope *scope, const OnnxNode *node) {
    return scope->import->is_from_jax && bytes_equal(node->domain, IMPORT_OWN_DOMAIN);
}

/* Once it is demanded that a size is at least some number, formulas may count on that. */
static Array lower_assert(const NodeCall *call) {
    Exprs *exprs = node_exprs(call);
    Expr truth = array_entry_at(call->arrays, node_scalar(call, 0), 0);
    const OnnxAttribute *cause = node_attribute(call, "cause");
    if (!cause || !sizes_can_evaluate(exprs, truth))
        NODE_REFUSE(call, "an assertion must depend on sizes alone");
    array_demand(call->arrays, truth, false, bytes_string(call->arrays->arena, cause->text));
    const ExprNode *test = expr_node(exprs, truth);
    int64_t least;
    if (test->op != EXPR_LESS_EQUAL || !expr_is_integer(exprs, test->args[0], &least)) return call->inputs[0];
    const ExprNode *size = expr_node(exprs, test->args[1]);
    if (size->op == EXPR_SYMBOL && !size->measures) exprs->symbols.items[size->detail].least = least;
    return call->inputs[0];
}

static Array lower_function(const NodeCall *call) {
    const OnnxFunction *function = onnx_find_function(call->scope->importer, call->arrays->arena, call->node);
    const OnnxModel *body = &function->body;
    if (call->node->inputs.count > body->inputs.count || call->node->outputs.count > body->outputs.count)
        NODE_REFUSE(call, "it has more inputs or outputs than its function");
    Array *inputs = NEW(call->arrays->arena, Array, body->inputs.count);
    memcpy(inputs, call->inputs, call->node->inputs.count * sizeof *inputs);
    ArrayScope scope = node_inner_scope(call, body);
    scope.outer = NULL;
    scope.given = call->node->attributes;
    scope.defaults = function->defaults;
    memcpy(call->outputs, node_lower_graph(call, scope, inputs), call->node->outputs.count * sizeof(Array));
    return call->outputs[0];
}

static const ArrayOperator *find_operator(const ArrayScope *scope, const OnnxNode *node) {
    static const ArrayOperator function = {"", 0, lower_function, 0, 0},
                               assertion = {"Assert", 1, lower_assert, 0, 0};
    static const ArrayOperator *const tables[] = {
        arrays_math_operators,    arrays_layout_operators,    arrays_index_operators,
        arrays_product_operators, arrays_reduce_operators,    arrays_window_operators,
        arrays_control_operators, arrays_recurrent_operators, NULL};
    if (onnx_find_function(scope->importer, scope->names.arena, node)) return &function;
    if (is_assertion(scope, node)) return &assertion;
    for (size_t table = 0; (!node->domain.size || bytes_equal(node->domain, "ai.onnx")) && tables[table];
         table++)
        for (const ArrayOperator *row = tables[table]; row->name; row++) {
            if (!bytes_equal(node->op, row->name)) continue;
            *scope->import->needs_loops |=
                tables[table] == arrays_recurrent_operators || !strncmp(row->name, "Bitwise", 7);
            return row;
        }
    return NULL;
}

static void name_place(const ArrayScope *scope, const OnnxNode *node, size_t number) {
    Arrays *arrays = scope->arrays;
    if (scope->import->is_from_jax)
        arrays->place = bytes_string(arrays->arena, node->name);
    else if (node->name.size)
        arrays->place = text_format(arrays->arena, "%snode '%.*s' (%.*s)", scope->within,
                                    BYTES_TEXT(node->name), BYTES_TEXT(node->op));
    else
        arrays->place =
            text_format(arrays->arena, "%snode %zu (%.*s)", scope->within, number, BYTES_TEXT(node->op));
    trap_place(arrays->trap, "%s", arrays->place);
}

static void lower_node(ArrayScope *scope, const OnnxNode *node, const ArrayOperator *row) {
    Arrays *arrays = scope->arrays;
    if (!row)
        ARRAY_REFUSE(arrays, "the operator %.*s is not supported beside loops or several dynamic axes",
                     BYTES_TEXT(node->op));
    if (*row->name) onnx_check_opset(arrays->trap, scope->opset, node);
    Array *inputs = NEW(arrays->arena, Array, node->inputs.count + NODE_SPARE_INPUTS);
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.items[i].size) inputs[i] = fetch(scope, node->inputs.items[i]);
    for (size_t i = 0; i < row->inputs; i++)
        if (!inputs[i].id) ARRAY_REFUSE(arrays, "input %zu is missing", i);
    NodeCall call = {arrays,  scope,  node,
                     row->op, inputs, NEW(arrays->arena, Array, node->outputs.count + 3)};
    call.outputs[0] = node_lower_exactly(&call, row);
    for (size_t i = 0; i < node->outputs.count; i++) {
        NamedArray *own = named(scope, node->outputs.items[i]);
        if (!own->is_needed) continue;
        if (!call.outputs[i].id) ARRAY_REFUSE(arrays, "its output %zu is not supported", i);
        if (own->array.id || own->stored.bytes)
            ARRAY_REFUSE(arrays, "'%.*s' is defined twice", BYTES_TEXT(node->outputs.items[i]));
        own->array = call.outputs[i];
    }
}

static Array *lower_scope(ArrayScope *scope, const Array *inputs) {
    Arrays *arrays = scope->arrays;
    Arena *arena = scope->names.arena = arena_create(arrays->trap);
    const OnnxModel *graph = scope->graph;
    OnnxNode *nodes = arena_copy(arena, graph->nodes.items, graph->nodes.count, sizeof *nodes);
    const ArrayOperator **rows = NEW(arena, const ArrayOperator *, graph->nodes.count);
    bool *needed = NEW(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        named(scope, graph->outputs.items[i].name)->is_needed = true;
    for (size_t number = graph->nodes.count; number-- > 0;) {
        OnnxNode *node = &nodes[number];
        count_node(scope);
        needed[number] = is_assertion(scope, node);
        for (size_t i = 0; i < node->outputs.count; i++)
            needed[number] |= named(scope, node->outputs.items[i])->is_needed;
        if (!needed[number]) continue;
        node->attributes = onnx_resolve_attributes(arena, node->attributes, scope->given, scope->defaults);
        need_inputs(scope, node, scope->nesting);
        rows[number] = find_operator(scope, node);
    }
    for (size_t i = 0; i < graph->initializers.count; i++)
        named(scope, graph->initializers.items[i].name)->stored = graph->initializers.items[i].bytes;
    for (size_t i = 0; i < graph->inputs.count; i++)
        named(scope, graph->inputs.items[i].name)->array = inputs[i];
    for (size_t number = 0; number < graph->nodes.count; number++) {
        if (!needed[number]) continue;
        name_place(scope, &nodes[number], number);
        lower_node(scope, &nodes[number], rows[number]);
    }
    Array *outputs = NEW(arrays->arena, Array, graph->outputs.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!(outputs[i] = fetch(scope, graph->outputs.items[i].name)).id)
            ARRAY_REFUSE(arrays, "an output is not a named tensor");
    arena_clear(arena);
    return outputs;
}

ArrayScope node_inner_scope(const NodeCall *call, const OnnxModel *graph) {
    ArrayScope *outer = call->scope;
    check_nesting(outer, outer->nesting + 1);
    count_node(outer);
    return (ArrayScope){outer->arrays,
                        outer->import,
                        outer->importer,
                        graph,
                        outer,
                        graph->opset ? graph->opset : outer->opset,
                        outer->nesting + 1,
                        outer->depth,
                        outer->taken,
                        outer->nesting ? outer->within
                                       : text_format(call->arrays->arena, "within %s, ", call->arrays->place),
                        .given = outer->given,
                        .defaults = outer->defaults};
}

Array *node_lower_graph(const NodeCall *call, ArrayScope scope, const Array *inputs) {
    const char *place = call->arrays->place;
    Array *outputs = lower_scope(&scope, inputs);
    trap_place(call->arrays->trap, "%s", call->arrays->place = place);
    return outputs;
}

void arrays_import(Arrays *arrays, ArrayImport *import) {
    Importer importer = {arrays->trap, arrays->arena, import->model, .file = import->file};
    scope_index_functions(&importer);
    import->fault = array_number(arrays, GRADYN_TYPE_INT32, 0);
    ArrayScope scope = {arrays,      import, &importer, import->model, .opset = import->model->opset,
                        .within = ""};
    import->outputs = lower_scope(&scope, import->inputs);
    trap_place(arrays->trap, "%s", arrays->place = "");
}
