/* StableHLO's calls, branches, loops and assertions. */
#include "compiler/front/stablehlo/translate.h"

static OnnxName give(const HloCall *call, const HloValue *values) {
    memcpy(call->results, values, call->result_count * sizeof *values);
    return NULL;
}

static OnnxName translate_identity(const HloCall *call) {
    if (call->operand_count != call->result_count)
        HLO_REFUSE(call->arena, "it needs a result for each operand");
    return give(call, call->operands);
}

static OnnxName call_function(const HloCall *call, const HloStatement *function) {
    return give(call, hlo_call(call, function, call->operands, call->operand_count, call->result_count));
}

static OnnxName translate_call(const HloCall *call) {
    return call_function(call, hlo_function(call, call->statement->symbol));
}

const HloStatement *hlo_named_function(const HloCall *call, const char *key) {
    Bytes text = hlo_attribute(call->statement, key);
    size_t first = 0, end;
    while (first < text.size && first < 8 && text.bytes[first++] != '@') {
    }
    for (end = first; end < text.size && end < 1000 && !strchr(" ,]}\r\n", text.bytes[end]);) end++;
    return hlo_function(call, (Bytes){text.bytes ? text.bytes + first : NULL, end - first});
}

/* Has another operation translate the statement. NULL if gradyn has none of that name for it. */
static const HloOperation *stand_in(const HloCall *call, Bytes name) {
    const HloOperation *operation =
        memchr(name.bytes ? name.bytes : "", '.', name.size) ? hlo_operation(name) : NULL;
    for (const HloOperation *own = hlo_control_operations; own->name; own++)
        if (operation == own) return NULL;
    return operation && call->operand_count >= operation->operands ? operation : NULL;
}

static OnnxName translate_as(const HloCall *call, const HloOperation *operation) {
    HloCall own = *call;
    own.onnx = operation->onnx;
    return operation->translate(&own);
}

/* A composite operation has a name, and a function that says what it does. */
static OnnxName translate_composite(const HloCall *call) {
    const char *name =
        hlo_string(call->arena, call->statement->words.count ? call->statement->words.items[0] : (Bytes){0});
    const HloOperation *operation = stand_in(call, (Bytes){name, strlen(name)});
    return operation ? translate_as(call, operation)
                     : call_function(call, hlo_named_function(call, "decomposition"));
}

void hlo_assert(const HloCall *call, OnnxName truth, const char *cause) {
    if (!call->translation->is_potential)
        onnx_node_with_outputs(call->translation, onnx_with_text(onnx_no_attributes(call), "cause", cause),
                               "Assert", &truth, 1, NULL, 0);
}

/* JAX's message, without its gaps for numbers and its closing advice. */
static const char *assertion_cause(const HloCall *call) {
    const char *message = hlo_string(call->arena, hlo_attribute(call->statement, "error_message"));
    Text cause = {.arena = call->arena};
    text_add(&cause, "%s", "");
    for (; *message && cause.size < 400 && strncmp(message, ". Using the following", 21) != 0; message++) {
        if (!strncmp(message, " (= {", 5) && strchr(message, ')'))
            message = strchr(message, ')');
        else
            text_add(&cause, "%c", *message);
    }
    return cause.bytes;
}

/* Extents of the arguments that must be equal get one name. */
static OnnxName translate_assertion(const HloCall *call) {
    HloTranslation *translation = call->translation;
    const HloValue *truth = call->operands;
    const ExprNode *test = expr_node(translation->exprs, truth->entries ? truth->entries[0] : (Expr){0});
    uint32_t symbols[2], *names = translation->size_names.items;
    bool joins = test->op == EXPR_EQUAL && !translation->graph;
    for (int side = 0; joins && side < 2; side++) {
        const ExprNode *size = expr_node(translation->exprs, test->args[side]);
        joins = size->op == EXPR_SYMBOL;
        for (symbols[side] = size->detail; joins && names[symbols[side]] != symbols[side];)
            symbols[side] = names[symbols[side]];
    }
    if (joins)
        names[symbols[symbols[1] > symbols[0]]] = symbols[symbols[1] <= symbols[0]];
    else
        hlo_assert(call, truth->name, assertion_cause(call));
    return NULL;
}

static OnnxName translate_custom_call(const HloCall *call) {
    Bytes target = call->statement->symbol;
    if (bytes_equal(target, "shape_assertion") && call->operand_count) return translate_assertion(call);
    if (bytes_equal(target, "Sharding")) return translate_identity(call);
    const HloOperation *operation = stand_in(call, target);
    if (!operation) HLO_REFUSE(call->arena, "the call of @%.*s is not supported", BYTES_TEXT(target));
    return translate_as(call, operation);
}

/* Nested graphs */

typedef struct {
    Text nodes;
    uint32_t graph;
} OuterGraph;

static OuterGraph open_graph(HloTranslation *translation) {
    OuterGraph outer = {translation->nodes, translation->graph};
    translation->nodes = (Text){.arena = translation->arena};
    translation->graph = ++translation->graphs;
    return outer;
}

static void add_output(const HloCall *call, const HloValue *value) {
    OnnxName name = NULL;
    onnx_node_with_outputs(call->translation, onnx_no_attributes(call), "Identity", &value->name, 1, &name,
                           1);
    onnx_put_port(&call->translation->nodes, true, name, &value->type, NULL);
}

static HloValue add_input(const HloCall *call, HloType type) {
    HloValue value = {onnx_new_name(call->translation), type, .is_data = true};
    onnx_put_port(&call->translation->nodes, false, value.name, &type, NULL);
    return value;
}

static Text close_graph(HloTranslation *translation, OuterGraph outer) {
    Text graph = translation->nodes;
    translation->nodes = outer.nodes;
    translation->graph = outer.graph;
    return graph;
}

/* The branches from number `first` on. An index that names none takes the last. */
static HloValue *choose_branch(const HloCall *call, size_t first) {
    HloTranslation *translation = call->translation;
    const HloStatement *statement = call->statement;
    if (first + 1 == statement->regions.count)
        return hlo_run(call, &statement->regions.items[first], NULL, 0, call->result_count);
    const HloValue *index = call->operands;
    OnnxName taken =
        index->type.element == ONNX_BOOL
            ? index->name
            : ONNX(call, "Equal", index->name, onnx_number(call, index->type.element, (double)first));
    Text branches = onnx_no_attributes(call);
    for (int side = 0; side < 2; side++) {
        OuterGraph outer = open_graph(translation);
        const HloValue *values =
            side ? choose_branch(call, first + 1)
                 : hlo_run(call, &statement->regions.items[first], NULL, 0, call->result_count);
        for (size_t i = 0; i < call->result_count; i++) add_output(call, &values[i]);
        branches =
            onnx_with_graph(branches, side ? "else_branch" : "then_branch", close_graph(translation, outer));
    }
    OnnxName *names = NEW(call->arena, OnnxName, call->result_count);
    HloValue *results = NEW(call->arena, HloValue, call->result_count);
    onnx_node_with_outputs(translation, branches, "If", &taken, 1, names, call->result_count);
    for (size_t i = 0; i < call->result_count; i++)
        results[i] = (HloValue){names[i], call->results[i].type, .is_data = true};
    return results;
}

static OnnxName translate_case(const HloCall *call) {
    if (!call->statement->regions.count || call->statement->regions.count > HLO_NESTING_LIMIT)
        HLO_REFUSE(call->arena, "it needs from 1 to %d branches", HLO_NESTING_LIMIT);
    return give(call, choose_branch(call, 0));
}

/* Loops */

typedef struct {
    const HloCall *call;
    const HloRegion *test, *body;
    const Bytes *next; /* What the body returns. */
    /* If the loop counts: the variable that does, and its end. */
    size_t counter;
    const HloValue *end;
} WhileLoop;

static bool never_changes(const WhileLoop *loop, size_t variable) {
    return bytes_same(loop->next[variable], loop->body->arguments.items[variable]);
}

static const HloStatement *definition(const HloRegion *region, Bytes name) {
    for (size_t i = 0; i < region->statements.count; i++) {
        const HloStatement *statement = &region->statements.items[i];
        for (size_t j = 0; j < statement->results.count; j++) {
            Bytes result = statement->results.items[j];
            const char *colon = memchr(result.bytes, ':', result.size);
            size_t stem = colon ? (size_t)(colon - result.bytes) : result.size;
            if (name.size >= stem && !memcmp(name.bytes, result.bytes, stem) &&
                (name.size == stem || name.bytes[stem] == '#'))
                return statement;
        }
    }
    return NULL;
}

/* What a name in a region stands for, if that is the same in every turn. Else NULL. */
static const HloValue *steady_value(const WhileLoop *loop, const HloRegion *region, Bytes name) {
    for (size_t i = 0; i < region->arguments.count; i++)
        if (bytes_same(name, region->arguments.items[i]))
            return never_changes(loop, i) ? &loop->call->operands[i] : NULL;
    const HloStatement *statement = definition(region, name);
    if (statement && !bytes_equal(hlo_short_name(statement->name), "constant")) return NULL;
    if (statement) hlo_translate_statement(loop->call->translation, statement);
    const HloValue *value = hlo_find(loop->call->translation, name);
    return value ? arena_copy(loop->call->arena, value, 1, sizeof *value) : NULL;
}

static bool is_binary(const HloStatement *statement, const char *name) {
    return statement && bytes_equal(hlo_short_name(statement->name), name) && statement->operands.count == 2;
}

/* Finds `i < end` and `i + 1`, as a scan has them. The number of turns is then known before the first. */
static void find_counter(WhileLoop *loop) {
    const HloStatement *last = &loop->test->statements.items[loop->test->statements.count - 1];
    const HloStatement *compare =
        last->operands.count == 1 ? definition(loop->test, last->operands.items[0]) : NULL;
    if (!is_binary(compare, "compare") || !compare->words.count ||
        !bytes_equal(compare->words.items[0], "LT"))
        return;
    for (size_t i = 0; i < loop->call->operand_count; i++) {
        const HloType *type = &loop->call->operands[i].type;
        if (!bytes_same(compare->operands.items[0], loop->test->arguments.items[i]) || type->rank ||
            hlo_is_real(type) || type->element == ONNX_BOOL)
            continue;
        const HloStatement *step = definition(loop->body, loop->next[i]);
        if (!is_binary(step, "add") || !bytes_same(step->operands.items[0], loop->body->arguments.items[i]))
            return;
        const HloValue *one = steady_value(loop, loop->body, step->operands.items[1]);
        loop->counter = i;
        loop->end = one && one->is_number && one->number == 1
                        ? steady_value(loop, loop->test, compare->operands.items[1])
                        : NULL;
        return;
    }
}

static bool is_state(const WhileLoop *loop, size_t variable) {
    return !never_changes(loop, variable) && !(loop->end && variable == loop->counter);
}

static Text loop_body(const WhileLoop *loop) {
    const HloCall *call = loop->call;
    size_t count = call->operand_count;
    OuterGraph outer = open_graph(call->translation);
    HloValue turn = add_input(call, (HloType){.element = ONNX_INT64}),
             goes_on = add_input(call, (HloType){.element = ONNX_BOOL});
    HloValue *variables = arena_copy(call->arena, call->operands, count, sizeof *variables);
    for (size_t i = 0; i < count; i++)
        if (is_state(loop, i)) variables[i] = add_input(call, call->results[i].type);
    if (loop->end) {
        HloValue *counter = &variables[loop->counter];
        *counter = (HloValue){ONNX(call, "Add", onnx_cast(call, &turn, counter->type.element), counter->name),
                              counter->type, .is_data = true};
    }
    const HloValue *next = hlo_run(call, loop->body, variables, count, count);
    add_output(call, loop->end ? &goes_on : hlo_run(call, loop->test, next, count, 1));
    for (size_t i = 0; i < count; i++)
        if (is_state(loop, i)) add_output(call, &next[i]);
    return close_graph(call->translation, outer);
}

static OnnxName translate_while(const HloCall *call) {
    size_t count = call->operand_count, states = 0;
    const HloRegion *regions = call->statement->regions.items;
    bool fits = call->statement->regions.count == 2 && call->result_count == count;
    for (int i = 0; fits && i < 2; i++)
        fits = regions[i].arguments.count == count && regions[i].statements.count;
    if (!fits || regions[1].statements.items[regions[1].statements.count - 1].operands.count != count)
        HLO_REFUSE(call->arena, "it needs a test and a body that fit its variables");
    WhileLoop loop = {call, regions, regions + 1,
                      .next = regions[1].statements.items[regions[1].statements.count - 1].operands.items};
    find_counter(&loop);
    OnnxName *inputs = NEW(call->arena, OnnxName, 2 + count), *outputs = NEW(call->arena, OnnxName, count);
    const HloValue *start = &call->operands[loop.counter];
    inputs[0] = loop.end ? ONNX(call, "Max",
                                ONNX(call, "Sub", onnx_cast(call, loop.end, ONNX_INT64),
                                     onnx_cast(call, start, ONNX_INT64)),
                                onnx_index(call, 0))
                         : "";
    inputs[1] = loop.end ? "" : hlo_run(call, loop.test, call->operands, count, 1)->name;
    for (size_t i = 0; i < count; i++)
        if (is_state(&loop, i)) inputs[2 + states++] = call->operands[i].name;
    if (states)
        onnx_node_with_outputs(call->translation,
                               onnx_with_graph(onnx_no_attributes(call), "body", loop_body(&loop)), "Loop",
                               inputs, 2 + states, outputs, states);
    for (size_t i = 0; i < count; i++) {
        call->results[i].is_data = true;
        if (never_changes(&loop, i))
            call->results[i] = call->operands[i];
        else
            call->results[i].name =
                is_state(&loop, i) ? *outputs++ : ONNX(call, "Max", start->name, loop.end->name);
    }
    return NULL;
}

const HloOperation hlo_control_operations[] = {
    {"call", 0, translate_call, NULL},
    {"case", 1, translate_case, NULL},
    {"composite", 0, translate_composite, NULL},
    {"custom_call", 0, translate_custom_call, NULL},
    {"if", 1, translate_case, NULL},
    {"optimization_barrier", 0, translate_identity, NULL},
    {"sharding_constraint", 1, translate_identity, NULL},
    {"while", 1, translate_while, NULL},
    {0},
};
