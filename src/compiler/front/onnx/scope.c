/* The names of a graph, and which of its nodes are needed. */
#include "compiler/front/onnx/scope.h"

#include "base/text.h"
#include "compiler/front/onnx/import.h"
#include "compiler/front/onnx/weights.h"

#define REFUSE_IN(scope, ...) trap_raise((scope)->importer->trap, GRADYN_BAD_MODEL, __VA_ARGS__)

NamedTensor *scope_named(Scope *scope, Bytes name) {
    uint32_t number = intern(&scope->names, name.bytes, name.size);
    if (number == scope->tensors.count) PUSH(scope->names.arena, scope->tensors, (NamedTensor){0});
    return &scope->tensors.items[number];
}

void scope_store(const Scope *scope, NamedTensor *named, Tensor tensor) {
    if (!named->uses) return;
    map_charge(&scope->lowering, shape_size(&tensor.shape));
    if (!named->arena) named->arena = arena_create(scope->importer->trap);
    named->tensor = tensor;
    named->tensor.entries =
        arena_copy(named->arena, tensor.entries, shape_size(&tensor.shape), sizeof(Entry));
}

static Tensor decode_initializer(const Scope *scope, Bytes encoded) {
    const Lowering *lowering = &scope->lowering;
    Tensor tensor = onnx_decode_tensor(lowering, scope->importer->file, encoded);
    const gradyn_parameter *parameter = weights_find(lowering->weights, encoded);
    if (!parameter) return tensor;
    double *numbers = NEW(lowering->arena, double, parameter->count);
    for (size_t i = 0; i < parameter->count; i++) numbers[i] = folds_number((uint32_t)(parameter->first + i));
    tensor.entries = map_known(lowering, numbers, parameter->count);
    return tensor;
}

Tensor scope_fetch(Scope *scope, Bytes name) {
    for (Scope *owner = scope;; owner = owner->outer) {
        NamedTensor *named = scope_named(owner, name);
        if (!named->tensor.entries && named->stored.bytes)
            scope_store(owner, named, decode_initializer(scope, named->stored));
        if (named->tensor.entries && named->uses) return named->tensor;
        if (!owner->outer) REFUSE_IN(scope, "nothing before it defines '%.*s'", BYTES_TEXT(name));
    }
}

void scope_count_node(const Scope *scope) {
    if (++scope->importer->nodes > ONNX_NODE_LIMIT)
        REFUSE_IN(scope,
                  "the model is too large: with its calls and loops written out it has more than %d nodes",
                  ONNX_NODE_LIMIT);
}

void scope_check_depth(const Scope *scope, int depth) {
    if (depth > ONNX_NESTING_LIMIT)
        REFUSE_IN(scope, "its functions, branches and loops are nested more than %d deep",
                  ONNX_NESTING_LIMIT);
}

const char *scope_name_place(const Scope *scope, Arena *arena, size_t number) {
    const OnnxNode *node = &scope->graph->nodes.items[number];
    const char *place = node->name.size ? text_format(arena, "%snode '%.*s' (%.*s)", scope->within,
                                                      BYTES_TEXT(node->name), BYTES_TEXT(node->op))
                                        : text_format(arena, "%snode %zu (%.*s)", scope->within, number,
                                                      BYTES_TEXT(node->op));
    trap_place(scope->importer->trap, "%s", place);
    return place;
}

/* Functions */

static Bytes function_key(Arena *arena, Bytes domain, Bytes name, Bytes overload) {
    const Bytes parts[] = {domain, name, overload};
    char *key = NEW(arena, char, domain.size + name.size + overload.size + COUNT_OF(parts));
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(parts); size += parts[i++].size + 1)
        if (parts[i].size) memcpy(key + size, parts[i].bytes, parts[i].size);
    return (Bytes){key, size};
}

void scope_index_functions(Importer *importer) {
    importer->function_names.arena = importer->arena;
    for (size_t i = 0; i < importer->model->functions.count; i++) {
        const OnnxFunction *function = importer->model->functions.items[i];
        Bytes key = function_key(importer->arena, function->domain, function->name, function->overload);
        if (intern(&importer->function_names, key.bytes, key.size) == importer->functions.count)
            PUSH(importer->arena, importer->functions, i);
    }
}

const OnnxFunction *scope_function(const Scope *scope, const OnnxNode *node) {
    return onnx_find_function(scope->importer, scope->names.arena, node);
}

const OnnxFunction *onnx_find_function(const Importer *importer, Arena *arena, const OnnxNode *node) {
    if (!importer->functions.count) return NULL;
    Bytes key = function_key(arena, node->domain, node->op, node->overload);
    uint32_t number = intern_find(&importer->function_names, key.bytes, key.size);
    return number == INTERN_ABSENT ? NULL
                                   : importer->model->functions.items[importer->functions.items[number]];
}

Attributes onnx_resolve_attributes(Arena *arena, Attributes own, Attributes given, Attributes defaults) {
    Attributes resolved = {0};
    for (size_t i = 0; i < own.count; i++) {
        const OnnxAttribute *attribute = &own.items[i];
        Bytes reference = attribute->reference;
        if (reference.size && !(attribute = onnx_find_attribute(given, reference)))
            attribute = onnx_find_attribute(defaults, reference);
        if (!attribute) continue;
        PUSH(arena, resolved, *attribute);
        resolved.items[resolved.count - 1].name = own.items[i].name;
    }
    return resolved;
}

/* Operators */

/* Most operators mean what they always did. These do only from some operator set on. */
void onnx_check_opset(Trap *trap, int64_t opset, const OnnxNode *node) {
    static const struct {
        const char *name;
        int64_t since;
    } changed[] = {{"BatchNormalization", 9},
                   {"Clip", 11},
                   {"Dropout", 10},
                   {"Hardmax", 13},
                   {"OneHot", 9},
                   {"Pad", 11},
                   {"Resize", 11},
                   {"Scan", 9},
                   {"Slice", 10},
                   {"TopK", 10}};
    int64_t since = node->inputs.count > 1 ? 7 : 1;
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        if (bytes_equal(node->op, changed[i].name)) since = changed[i].since;
    if (opset < since)
        trap_raise(trap, GRADYN_BAD_MODEL, "its operator set is %lld; export it with 13 or later",
                   (long long)opset);
}

static const Operator *find_operator(const Scope *scope, const OnnxNode *node) {
    if (scope_function(scope, node)) return &onnx_function_call;
    if (node->domain.size && !bytes_equal(node->domain, "ai.onnx"))
        REFUSE_IN(scope,
                  "the operator %.*s of domain '%.*s' is not supported, and is no function of the model",
                  BYTES_TEXT(node->op), BYTES_TEXT(node->domain));
    onnx_check_opset(scope->importer->trap, scope->opset, node);
    for (size_t table = 0; onnx_operators[table]; table++)
        for (const Operator *row = onnx_operators[table]; row->name; row++)
            if (bytes_equal(node->op, row->name)) return row;
    REFUSE_IN(scope, "the operator %.*s is not supported", BYTES_TEXT(node->op));
}

/* Counts a use of every name that the graphs within a node might read, so that those tensors are never freed
 * early. */
static void keep_for_nested(Scope *scope, Attributes attributes, int depth) {
    for (size_t i = 0; i < attributes.count; i++) {
        if (!attributes.items[i].graph.bytes) continue;
        scope_check_depth(scope, depth);
        map_charge(&scope->lowering, attributes.items[i].graph.size);
        OnnxModel graph =
            wire_read_graph(scope->names.arena, scope->importer->file, attributes.items[i].graph);
        for (size_t j = 0; j < graph.outputs.count; j++)
            scope_named(scope, graph.outputs.items[j].name)->uses++;
        for (size_t number = 0; number < graph.nodes.count; number++) {
            const OnnxNode *node = &graph.nodes.items[number];
            for (size_t j = 0; j < node->inputs.count; j++)
                if (node->inputs.items[j].size) scope_named(scope, node->inputs.items[j])->uses++;
            keep_for_nested(scope, node->attributes, depth + 1);
        }
    }
}

static void charge_names(const Scope *scope, Names names) {
    for (size_t i = 0; i < names.count; i++) map_charge(&scope->lowering, 16 + names.items[i].size);
}

static bool *find_needed(Scope *scope, OnnxNode *nodes) {
    bool *needed = NEW(scope->names.arena, bool, scope->graph->nodes.count);
    for (size_t number = scope->graph->nodes.count; number-- > 0;) {
        OnnxNode *node = &nodes[number];
        scope_count_node(scope);
        charge_names(scope, node->inputs);
        charge_names(scope, node->outputs);
        for (size_t i = 0; i < node->outputs.count; i++)
            needed[number] |= scope_named(scope, node->outputs.items[i])->uses > 0;
        if (!needed[number]) continue;
        for (size_t i = 0; i < node->inputs.count; i++)
            if (node->inputs.items[i].size) scope_named(scope, node->inputs.items[i])->uses++;
        map_charge(&scope->lowering,
                   node->attributes.count * (1 + scope->given.count + scope->defaults.count));
        node->attributes =
            onnx_resolve_attributes(scope->names.arena, node->attributes, scope->given, scope->defaults);
        keep_for_nested(scope, node->attributes, scope->depth + 1);
    }
    return needed;
}

/* Each ReduceSum that is the only user of a Mul takes its factors instead. It may be a matrix product, and
 * the Mul alone would have an entry for every term of that. */
static void fuse_products(Scope *scope, OnnxNode *nodes, const Operator **operators) {
    for (size_t number = 0; number < scope->graph->nodes.count; number++) {
        OnnxNode *node = &nodes[number];
        if (!operators[number] || !node->inputs.count || node->outputs.count != 1) continue;
        if (!strcmp(operators[number]->name, "Mul") && node->inputs.count == 2)
            scope_named(scope, node->outputs.items[0])->product = number + 1;
        const NamedTensor *summed = scope_named(scope, node->inputs.items[0]);
        if (strcmp(operators[number]->name, "ReduceSum") != 0 || node->inputs.count > 2 || !summed->product ||
            summed->uses != 1)
            continue;
        const Bytes *factors = nodes[summed->product - 1].inputs.items;
        Bytes inputs[] = {factors[0], node->inputs.count > 1 ? node->inputs.items[1] : (Bytes){0},
                          factors[1]};
        node->inputs = (Names){arena_copy(scope->names.arena, inputs, 3, sizeof *inputs), 3, 3};
        operators[summed->product - 1] = NULL;
        operators[number] = &onnx_sum_of_products;
    }
}

const OnnxNode *scope_plan(Scope *scope, const Bytes *outputs, size_t count, const Operator **operators) {
    Arena *arena = scope->names.arena;
    OnnxNode *nodes = arena_copy(arena, scope->graph->nodes.items, scope->graph->nodes.count, sizeof *nodes);
    for (size_t i = 0; i < count; i++)
        if (outputs[i].size) scope_named(scope, outputs[i])->uses++;
    const bool *needed = find_needed(scope, nodes);
    for (size_t number = 0; number < scope->graph->nodes.count; number++) {
        if (!needed[number]) continue;
        scope_name_place(scope, arena, number);
        operators[number] = find_operator(scope, &nodes[number]);
    }
    fuse_products(scope, nodes, operators);
    return nodes;
}
