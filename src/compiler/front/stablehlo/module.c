/* A StableHLO module as an ONNX model: its inputs and outputs, and for a potential its metadata. */
#include "compiler/front/stablehlo/stablehlo.h"
#include "compiler/front/stablehlo/translate.h"

enum { USUAL_OPSET = 21, IR_VERSION = 10, MOST_PORTS = 4096 };

static const char own_prefix[] = "gradyn.";

static void find_functions(HloTranslation *translation, const HloRegion *region) {
    for (size_t i = 0; i < region->statements.count; i++) {
        const HloStatement *statement = &region->statements.items[i];
        if (!bytes_equal(statement->name, "func.func") || !statement->regions.count ||
            !statement->symbol.size)
            continue;
        if (intern(&translation->function_names, statement->symbol.bytes, statement->symbol.size) ==
            translation->functions.count)
            /* NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers. */
            PUSH(translation->arena, translation->functions, statement);
    }
}

/* From the module's attribute, if it has that, and else `stem` with each number. */
static const char **port_names(Arena *arena, const HloStatement *module, const char *key, const char *stem,
                               size_t count) {
    if (count > MOST_PORTS) HLO_REFUSE(arena, "it has more than %d arguments or results", MOST_PORTS);
    Bytes given = hlo_attribute(module, key);
    const char **names = NEW(arena, const char *, count), *rest = hlo_string(arena, given);
    for (size_t i = 0; i < count; i++) {
        size_t size = strcspn(rest += strspn(rest, ", "), ", ");
        names[i] =
            given.bytes ? bytes_string(arena, (Bytes){rest, size}) : text_format(arena, "%s%zu", stem, i);
        rest += size;
        /* The graph's own names are a letter and a number. */
        bool is_taken = (*names[i] == 'n' || *names[i] == 'v') && size > 1 &&
                        strspn(names[i] + 1, "0123456789") == size - 1;
        if (given.bytes && (!size || is_taken || (i + 1 == count && *rest)))
            HLO_REFUSE(arena, "its attribute %s must have %zu names", key, count);
    }
    return names;
}

/* A potential's indices have 64 bits, as the contract has it. Each dynamic extent gets a symbol. */
static HloValue bind_argument(const HloCall *call, const char *name, HloType *type, Expr *sizes) {
    HloTranslation *translation = call->translation;
    HloValue value = {name, *type, .is_data = true};
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] >= 0) continue;
        sizes[axis] = expr_symbol(translation->exprs,
                                  (SizeSymbol){.name = text_format(call->arena, "%s.shape[%d]", name, axis)});
        uint32_t own = (uint32_t)translation->size_names.count;
        PUSH(call->arena, translation->size_names, own);
    }
    if (translation->is_potential && type->element == ONNX_INT32) {
        type->element = ONNX_INT64;
        value.name = onnx_cast(call, &(HloValue){name, .type = *type}, ONNX_INT32);
    }
    value.sizes = sizes;
    return value;
}

static void put_input(const HloTranslation *translation, Text *graph, const char *name, const HloType *type,
                      const Expr *sizes) {
    const char *names[HLO_RANK] = {0};
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] >= 0) continue;
        uint32_t symbol = expr_node(translation->exprs, sizes[axis])->detail;
        while (translation->size_names.items[symbol] != symbol)
            symbol = translation->size_names.items[symbol];
        names[axis] = translation->exprs->symbols.items[symbol].name;
    }
    onnx_put_port(graph, false, name, type, names);
}

static Text translate_main(HloTranslation *translation, const HloStatement *module) {
    Arena *arena = translation->arena;
    HloCall call = {translation, arena, .statement = module};
    const HloStatement *function = call.statement = hlo_function(&call, (Bytes){"main", 4});
    trap_place(arena_trap(arena), "%s", translation->place = text_format(arena, "line %zu", function->line));
    size_t count = function->argument_types.count;
    const char **inputs = port_names(arena, module, "gradyn.inputs", "arg", count);
    HloValue *arguments = NEW(arena, HloValue, count);
    HloType *types = NEW(arena, HloType, count);
    for (size_t i = 0; i < count; i++) {
        types[i] = hlo_type(arena, function->argument_types.items[i]);
        arguments[i] = bind_argument(&call, inputs[i], &types[i], NEW(arena, Expr, HLO_RANK));
    }
    const HloValue *results = hlo_call(&call, function, arguments, count, function->types.count);
    const char **outputs = port_names(arena, module, "gradyn.outputs", "result", function->types.count);
    for (size_t i = 0; i < function->types.count; i++)
        onnx_node_with_outputs(translation, onnx_no_attributes(&call), "Identity", &results[i].name, 1,
                               &outputs[i], 1);
    Text graph = translation->initializers;
    protobuf_put_raw(&graph, (Bytes){translation->nodes.bytes, translation->nodes.size});
    protobuf_put_string(&graph, 2, "main");
    for (size_t i = 0; i < count; i++)
        put_input(translation, &graph, inputs[i], &types[i], arguments[i].sizes);
    for (size_t i = 0; i < function->types.count; i++)
        onnx_put_port(&graph, true, outputs[i], &results[i].type, NULL);
    return graph;
}

/* Each attribute gradyn.KEY of the module is the model's metadata KEY. */
static void put_metadata(Text *model, const HloStatement *module) {
    size_t skipped = strlen(own_prefix);
    for (size_t i = 0; i < module->attributes.count; i++) {
        const HloAttribute *attribute = &module->attributes.items[i];
        if (attribute->key.size <= skipped || memcmp(attribute->key.bytes, own_prefix, skipped) != 0)
            continue;
        Bytes key = {attribute->key.bytes + skipped, attribute->key.size - skipped};
        const char *value = hlo_string(model->arena, attribute->value);
        Text entry = {.arena = model->arena};
        protobuf_put_bytes(&entry, 1, key);
        protobuf_put_string(&entry, 2, value);
        if (bytes_equal(key, "description"))
            protobuf_put_string(model, 6, value);
        else if (!bytes_equal(key, "inputs") && !bytes_equal(key, "outputs"))
            protobuf_put_message(model, 14, entry);
    }
}

Bytes stablehlo_translate(Arena *arena, Bytes file, bool is_potential) {
    Trap *trap = arena_trap(arena);
    Arena *own = arena_create(trap);
    HloRegion top = hlo_read(own, file);
    Text empty = {.arena = own}, opset = empty, model = {.arena = arena};
    HloTranslation translation = {own,
                                  exprs_create(trap),
                                  is_potential,
                                  .function_names.arena = own,
                                  .nodes = empty,
                                  .initializers = empty,
                                  .opset = USUAL_OPSET,
                                  .written.arena = own,
                                  .literals.arena = own};
    const HloStatement none = {0},
                       *module = top.statements.count && bytes_equal(top.statements.items->name, "module")
                                     ? top.statements.items
                                     : &none;
    find_functions(&translation, module->regions.count ? module->regions.items : &top);
    if (is_potential && !hlo_attribute(module, "gradyn.inputs").bytes)
        HLO_REFUSE(own, "it is StableHLO without the attributes of a potential, such as gradyn.inputs; write "
                        "it with gradyn.export.export_jax");
    Text graph = translate_main(&translation, module);
    trap_place(trap, "%s", "");
    protobuf_put_integer(&model, 1, IR_VERSION);
    protobuf_put_string(&model, 2, "gradyn");
    protobuf_put_integer(&opset, 2, translation.opset);
    protobuf_put_message(&model, 8, opset);
    put_metadata(&model, module);
    protobuf_put_message(&model, 7, graph);
    arena_clear(own);
    return (Bytes){model.bytes, model.size};
}
