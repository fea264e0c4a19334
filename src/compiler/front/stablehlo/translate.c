/* Translating the statements of a StableHLO function. Calls are written out. */
#include "compiler/front/stablehlo/translate.h"

/* Statements, operands and attributes, with all calls written out. */
enum { WORK_LIMIT = 2000000 };

HloList hlo_check_axes(const HloCall *call, HloList axes, int rank, uint32_t *bits) {
    uint32_t seen = 0;
    for (int i = 0; i < axes.count; i++) {
        if (axes.at[i] < 0 || axes.at[i] >= rank || seen >> axes.at[i] & 1)
            HLO_REFUSE(call->arena, "it names axis %lld twice, or among only %d", (long long)axes.at[i],
                       rank);
        seen |= 1U << axes.at[i];
    }
    if (bits) *bits = seen;
    return axes;
}

HloList hlo_axes(const HloCall *call, const char *key, int rank, uint32_t *bits) {
    return hlo_check_axes(call, hlo_list(call->arena, call->statement, key), rank, bits);
}

int hlo_axis(const HloCall *call, const char *key, int rank) {
    HloList axes = hlo_axes(call, key, rank, NULL);
    if (axes.count != 1) HLO_REFUSE(call->arena, "it needs one axis as '%s'", key);
    return (int)axes.at[0];
}

HloList hlo_list_of(const HloCall *call, const char *key, int count, int64_t fallback) {
    HloList list = hlo_list(call->arena, call->statement, key);
    /* MLIR writes a list whose numbers are all alike as one. */
    if (list.count == 1) fallback = list.at[--list.count];
    if (list.count && list.count != count) HLO_REFUSE(call->arena, "its '%s' needs %d numbers", key, count);
    while (list.count < count) list.at[list.count++] = fallback;
    return list;
}

const HloValue *hlo_find(const HloTranslation *translation, Bytes name) {
    uint32_t number = intern_find(&translation->frame->names, name.bytes, name.size);
    return number == INTERN_ABSENT ? NULL : &translation->frame->values.items[number];
}

static void define(const HloTranslation *translation, Bytes name, HloValue value) {
    HloFrame *frame = translation->frame;
    uint32_t number = intern(&frame->names, name.bytes, name.size);
    if (number == frame->values.count) PUSH(translation->arena, frame->values, value);
    frame->values.items[number] = value;
}

static void charge(HloTranslation *translation, size_t work) {
    if ((translation->work += work) > WORK_LIMIT)
        HLO_REFUSE(translation->arena,
                   "the module is too large: with its calls written out it has more than %d statements, "
                   "operands and attributes",
                   WORK_LIMIT);
}

static HloValue *fetch_operands(HloTranslation *translation, const HloStatement *statement) {
    charge(translation, 1 + statement->operands.count + statement->attributes.count + statement->types.count);
    HloValue *operands = NEW(translation->arena, HloValue, statement->operands.count);
    for (size_t i = 0; i < statement->operands.count; i++) {
        const HloValue *found = hlo_find(translation, statement->operands.items[i]);
        if (!found)
            HLO_REFUSE(translation->arena, "nothing before it defines %.*s",
                       BYTES_TEXT(statement->operands.items[i]));
        operands[i] = *found;
    }
    return operands;
}

/* The name of each result: %7:2 stands for %7#0 and %7#1. */
static Names result_names(HloTranslation *translation, const HloStatement *statement) {
    Names names = {0};
    for (size_t i = 0; i < statement->results.count; i++) {
        Bytes name = statement->results.items[i];
        const char *colon = memchr(name.bytes, ':', name.size);
        if (!colon) PUSH(translation->arena, names, name);
        if (!colon) continue;
        HloList count = hlo_read_list(translation->arena,
                                      &(Bytes){colon + 1, name.size - (size_t)(colon + 1 - name.bytes)});
        for (int64_t j = 0; j < count.at[0] && names.count <= statement->types.count; j++) {
            const char *own = text_format(translation->arena, "%.*s#%lld", (int)(colon - name.bytes),
                                          name.bytes, (long long)j);
            PUSH(translation->arena, names, (Bytes){own, strlen(own)});
        }
    }
    if (names.count > statement->types.count)
        HLO_REFUSE(translation->arena, "a result is no tensor, or has no type");
    return names;
}

Bytes hlo_short_name(Bytes name) {
    static const char *const dialects[] = {"stablehlo.", "chlo.", "mhlo.", "func.", "sdy."};
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        size_t size = strlen(dialects[i]);
        if (name.size > size && !memcmp(name.bytes, dialects[i], size))
            return (Bytes){name.bytes + size, name.size - size};
    }
    return name;
}

const HloOperation *hlo_operation(Bytes name) {
    static const HloOperation *const tables[] = {hlo_plain_operations, hlo_index_operations,
                                                 hlo_reduce_operations, hlo_control_operations, NULL};
    name = hlo_short_name(name);
    for (size_t table = 0; tables[table]; table++)
        for (const HloOperation *row = tables[table]; row->name; row++)
            if (name.size && *name.bytes == *row->name && bytes_equal(name, row->name)) return row;
    return NULL;
}

static void name_place(HloTranslation *translation, const HloStatement *statement) {
    translation->place =
        text_format(translation->arena, "line %zu, %.*s", statement->line, BYTES_TEXT(statement->name));
    trap_place(arena_trap(translation->arena), "%s", translation->place);
}

void hlo_translate_statement(HloTranslation *translation, const HloStatement *statement) {
    Arena *arena = translation->arena;
    name_place(translation, statement);
    const HloOperation *operation = hlo_operation(statement->name);
    if (!operation) HLO_REFUSE(arena, "this operation is not supported");
    Names names = result_names(translation, statement);
    HloCall call = {translation,
                    arena,
                    statement,
                    operation->onnx,
                    fetch_operands(translation, statement),
                    statement->operands.count,
                    NEW(arena, HloValue, names.count + 1),
                    names.count};
    if (call.operand_count < operation->operands)
        HLO_REFUSE(arena, "it needs %zu operands", operation->operands);
    bool is_data = false;
    for (size_t i = 0; i < call.operand_count; i++) is_data |= call.operands[i].is_data;
    for (size_t i = 0; i < names.count; i++)
        call.results[i] = (HloValue){
            .type = hlo_type(arena, statement->types.items[statement->types.count - names.count + i]),
            .is_data = is_data};
    OnnxName first = operation->translate(&call);
    if (first) call.results[0].name = first;
    for (size_t i = 0; i < names.count; i++) {
        if (!call.results[i].name) HLO_REFUSE(arena, "it has more results than it can have");
        define(translation, names.items[i], call.results[i]);
    }
}

HloValue *hlo_run(const HloCall *call, const HloRegion *region, const HloValue *arguments,
                  size_t argument_count, size_t count) {
    HloTranslation *translation = call->translation;
    if (++translation->nesting > HLO_NESTING_LIMIT)
        HLO_REFUSE(call->arena, "its calls and regions are nested more than %d deep", HLO_NESTING_LIMIT);
    const HloStatement *last =
        region->statements.count ? &region->statements.items[region->statements.count - 1] : NULL;
    if (region->arguments.count != argument_count || !last ||
        !bytes_equal(hlo_short_name(last->name), "return") ||
        (count != SIZE_MAX && last->operands.count != count))
        HLO_REFUSE(call->arena, "a region does not take its operands, or does not return its results");
    charge(translation, argument_count);
    for (size_t i = 0; i < argument_count; i++) define(translation, region->arguments.items[i], arguments[i]);
    for (const HloStatement *statement = region->statements.items; statement < last; statement++)
        hlo_translate_statement(translation, statement);
    name_place(translation, last);
    HloValue *results = fetch_operands(translation, last);
    name_place(translation, call->statement);
    translation->nesting--;
    return results;
}

const HloStatement *hlo_function(const HloCall *call, Bytes symbol) {
    const HloTranslation *translation = call->translation;
    uint32_t number =
        intern_find(&translation->function_names, symbol.bytes ? symbol.bytes : "", symbol.size);
    if (number == INTERN_ABSENT)
        HLO_REFUSE(call->arena, "the module has no function @%.*s", BYTES_TEXT(symbol));
    return translation->functions.items[number];
}

HloValue *hlo_call(const HloCall *call, const HloStatement *function, const HloValue *arguments,
                   size_t argument_count, size_t count) {
    HloFrame frame = {.names.arena = call->arena}, *outer = call->translation->frame;
    call->translation->frame = &frame;
    HloValue *results = hlo_run(call, function->regions.items, arguments, argument_count, count);
    call->translation->frame = outer;
    return results;
}
