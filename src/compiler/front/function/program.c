/* From a traced function to the outputs of its stages, and to the links between tensors and arrays.
 *
 * A stage is one plan. There is more than one only if the graph computes indices, which the host must check
 * before a later stage uses them. */
#include <stdlib.h>

#include "compiler/diff/diff.h"
#include "compiler/front/function/function.h"

enum { LONGEST_ROW = 1 << 28 };

typedef enum { PURPOSE_INPUT, PURPOSE_SEED, PURPOSE_OUTPUT, PURPOSE_DIRECTED_OUTPUT } Purpose;

typedef struct {
    FunctionProgram *program;
    Trace *trace;
    const Signature *signature;
    Graph *graph;
    Arena *arena;
    Target target;
    uint32_t arrays[DOMAIN_LIMIT][HOST_REAL_ARRAYS], next_array; /* By domain and purpose. */
    bool is_wide[ARRAY_COUNT];
    OutputList *stages;
    Interner written;   /* Stages and values. */
    LIST(Place) places; /* By number in `written`. */
    Links *inputs, *seeds, *cotangents, *results;
} Builder;

/* Arrays */

/* Gives a value columns in the array of its domain and purpose. Values of several lanes are aligned and
 * padded to whole SIMD vectors. Strides are not known until finish_arrays. */
static Place add_columns(Builder *builder, Value value, Purpose purpose) {
    const Node *node = ir_node(builder->graph, value);
    uint32_t *number = &builder->arrays[node->domain][purpose];
    if (!*number) *number = --builder->next_array;
    HostArray *array = &builder->program->arrays[*number];
    array->domain = node->domain;
    array->directed = purpose == PURPOSE_SEED || purpose == PURPOSE_DIRECTED_OUTPUT;
    bool wide = node->width > 1;
    uint32_t column = wide ? target_pad(&builder->target, array->stride) : array->stride;
    array->stride = column + (wide ? target_pad(&builder->target, node->width) : 1);
    builder->is_wide[*number] |= wide;
    if (array->stride > LONGEST_ROW)
        REFUSE(&builder->trace->lowering, "the model is too large: it needs more than %d numbers for one row",
               LONGEST_ROW);
    return (Place){*number, 0, column, 1};
}

static Place place_input(Builder *builder, Value value) {
    Input *input = &builder->graph->inputs.items[ir_node(builder->graph, value)->detail];
    if (!input->array) {
        Place place = add_columns(builder, value, input->directed ? PURPOSE_SEED : PURPOSE_INPUT);
        input->array = place.buffer;
        input->column = place.column;
    }
    return (Place){input->array, 0, input->column, 1};
}

/* Where the host finds a value after a stage. An input is read where it already is. */
static Place place_result(Builder *builder, Value value, size_t stage, bool directed) {
    const Node *node = ir_node(builder->graph, value);
    if (node->op == OP_INPUT) return place_input(builder, value);
    size_t key[] = {value.id, stage, directed};
    uint32_t number = intern(&builder->written, key, sizeof key);
    if (number >= builder->places.count) {
        Place place = add_columns(builder, value, directed ? PURPOSE_DIRECTED_OUTPUT : PURPOSE_OUTPUT);
        PUSH(builder->arena, builder->places, place);
        PUSH(builder->arena, builder->stages[stage], (ScheduledOutput){value, node->domain, place, directed});
    }
    return builder->places.items[number];
}

static Link link_result(Builder *builder, Entry entry, size_t stage, bool directed) {
    if (!entry.value.id) return (Link){entry.coefficient, .count = 1};
    Place place = place_result(builder, entry.value, stage, directed);
    return (Link){entry.coefficient, 0, 1, place.buffer, place.column + entry.lane};
}

static void finish_arrays(Builder *builder) {
    HostArray *arrays = builder->program->arrays;
    for (uint32_t number = 0; number < ARRAY_COUNT; number++)
        if (builder->is_wide[number])
            arrays[number].stride = target_pad(&builder->target, arrays[number].stride);
    for (size_t i = 0; i < builder->graph->inputs.count; i++) {
        Input *input = &builder->graph->inputs.items[i];
        if (input->array < ARRAY_FIRST_FREE) continue;
        if (input->role == ROLE_REAL)
            input->stride = arrays[input->array].stride;
        else
            arrays[input->array] = (HostArray){input->domain, 1, .is_index = true};
    }
    for (size_t stage = 0; stage < builder->program->stage_count; stage++)
        for (size_t i = 0; i < builder->stages[stage].count; i++) {
            Place *place = &builder->stages[stage].items[i].place;
            place->stride = arrays[place->buffer].stride;
        }
}

/* Links */

/* Appends the link of one entry, as part of the last link where it continues that. */
static void add_link(const Builder *builder, Links *links, Link link, uint32_t entry) {
    link.entry = entry;
    Link *last = links->count ? &links->items[links->count - 1] : NULL;
    if (last && last->coefficient == link.coefficient && link.array && last->array == link.array &&
        last->entry + last->count == entry && last->column + last->count == link.column)
        last->count++;
    else
        PUSH(builder->arena, *links, link);
}

static void link_piece(Builder *builder, Links *by_input, InputPiece piece, Value value) {
    Place place = place_input(builder, value);
    for (uint32_t lane = 0; lane < ir_width(builder->graph, value); lane++)
        add_link(builder, &by_input[piece.tensor], (Link){1, 0, 1, place.buffer, place.column + lane},
                 piece.entries[lane]);
}

/* Places the inputs that any stage reads, and links them to the caller's tensors. */
static void link_inputs(Builder *builder) {
    const Trace *trace = builder->trace;
    Values results = {0};
    for (size_t stage = 0; stage < builder->program->stage_count; stage++)
        for (size_t i = 0; i < builder->stages[stage].count; i++)
            PUSH(builder->arena, results, builder->stages[stage].items[i].value);
    const uint32_t *uses = ir_count_uses(builder->graph, builder->arena, results.items, results.count);
    for (size_t i = 0; i < trace->pieces.count; i++) {
        InputPiece piece = trace->pieces.items[i];
        if (uses[piece.value.id] || ir_input_of(builder->graph, piece.value)->array)
            link_piece(builder, builder->inputs, piece, piece.value);
    }
    for (uint32_t domain = DOMAIN_FIRST_FREE; domain < DOMAIN_LIMIT; domain++) {
        Value position = trace->host.positions[domain];
        if (position.id && (uses[position.id] || ir_input_of(builder->graph, position)->array))
            builder->program->positions[domain] = link_result(builder, (Entry){1, position, 0}, 0, false);
    }
}

/* OutputList */

static int compare_lanes(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* Narrows each value to the lanes that the entries use. A lane that is no part of an output must not be
 * computed: it might hold NaN, and its cotangent of zero times that would spoil a gradient. */
static void drop_unused_lanes(const Builder *builder, Entry *entries, size_t count) {
    Arena *arena = builder->arena;
    Interner values = {.arena = arena};
    uint32_t *value_of = NEW(arena, uint32_t, count), *lanes = NEW(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) value_of[i] = intern(&values, &entries[i].value, sizeof(Value));
    Buckets groups = buckets_sort(arena, value_of, count, values.keys.count);
    for (size_t group = 0; group < groups.count; group++) {
        const uint32_t *members = groups.members + groups.starts[group];
        uint32_t size = groups.starts[group + 1] - groups.starts[group], width = 0;
        Value whole = entries[members[0]].value;
        if (!whole.id) continue;
        for (uint32_t i = 0; i < size; i++) lanes[i] = entries[members[i]].lane;
        qsort(lanes, size, sizeof *lanes, compare_lanes);
        for (uint32_t i = 0; i < size; i++)
            if (!width || lanes[width - 1] != lanes[i]) lanes[width++] = lanes[i];
        Value chosen = ir_lanes(builder->graph, whole, lanes, width);
        for (uint32_t i = 0; i < size; i++) {
            Entry *entry = &entries[members[i]];
            const uint32_t *lane = bsearch(&entry->lane, lanes, width, sizeof *lanes, compare_lanes);
            *entry =
                entry_scale(map_entry(builder->graph, chosen, (uint32_t)(lane - lanes)), entry->coefficient);
        }
    }
}

/* The entries of the outputs that are asked for, one output after another, and their distinct values. */
typedef struct {
    LIST(Entry) entries;
    size_t *starts; /* By output, and then the end. */
    Values values;
    uint32_t *value_of; /* By entry. A constant has the number of "no value". */
} AskedOutputs;

static AskedOutputs collect_outputs(const Builder *builder) {
    Arena *arena = builder->arena;
    size_t count = builder->signature->output_count;
    const Derivative *asked = &builder->program->derivative;
    AskedOutputs asked_for = {.starts = NEW(arena, size_t, count + 1)};
    for (size_t i = 0; i < count; asked_for.starts[++i] = asked_for.entries.count) {
        Tensor output = builder->trace->outputs[i];
        for (size_t j = 0; (asked->mode == DERIVE_NONE || asked->of[i]) && j < shape_size(&output.shape); j++)
            PUSH(arena, asked_for.entries, output.entries[j]);
    }
    drop_unused_lanes(builder, asked_for.entries.items, asked_for.entries.count);
    Interner seen = {.arena = arena};
    asked_for.value_of = NEW(arena, uint32_t, asked_for.entries.count);
    for (size_t i = 0; i < asked_for.entries.count; i++) {
        Value value = asked_for.entries.items[i].value;
        if (!value.id) value = ir_number(builder->graph, 0);
        asked_for.value_of[i] = intern(&seen, &value, sizeof value);
        if (asked_for.value_of[i] == asked_for.values.count) PUSH(arena, asked_for.values, value);
    }
    return asked_for;
}

/* Links each output to its value, or for a derivative to that value's tangent or cotangent in `values`. */
static void link_outputs(Builder *builder, const AskedOutputs *asked_for, const Value *values,
                         Links *by_output) {
    bool directed = builder->program->derivative.mode != DERIVE_NONE;
    for (size_t output = 0; output < builder->signature->output_count; output++)
        for (size_t i = asked_for->starts[output]; i < asked_for->starts[output + 1]; i++) {
            Entry entry = asked_for->entries.items[i];
            if (directed)
                entry = entry_scale(map_entry(builder->graph, values[asked_for->value_of[i]], entry.lane),
                                    entry.coefficient);
            if (directed && !entry.value.id) continue;
            add_link(builder, &by_output[output],
                     link_result(builder, entry, builder->program->stage_count - 1, directed),
                     (uint32_t)(i - asked_for->starts[output]));
        }
}

/* Derivatives */

static Value input_like(Graph *graph, Value value, Role role, bool directed) {
    const Node *node = ir_node(graph, value);
    return ir_input(graph, (Input){"seed", role, node->domain, .width = node->width, .directed = directed});
}

/* The pieces of the chosen inputs that the results depend on. */
static Values find_pieces(const Builder *builder, const bool *chosen, Values results) {
    const uint32_t *uses = ir_count_uses(builder->graph, builder->arena, results.items, results.count);
    Values found = {0};
    for (size_t i = 0; i < builder->trace->pieces.count; i++) {
        InputPiece piece = builder->trace->pieces.items[i];
        if (uses[piece.value.id] && chosen[piece.tensor]) PUSH(builder->arena, found, piece.value);
    }
    return found;
}

/* The tangents of the results, along those that the caller gives. */
static const Value *push_tangents(Builder *builder, Values results) {
    Values moving = find_pieces(builder, builder->program->derivative.by, results);
    Value *seeds = NEW(builder->arena, Value, moving.count),
          *tangents = NEW(builder->arena, Value, results.count);
    for (size_t i = 0; i < moving.count; i++) {
        seeds[i] = input_like(builder->graph, moving.items[i], ROLE_REAL, true);
        link_piece(builder, builder->seeds, *trace_piece(builder->trace, moving.items[i]), seeds[i]);
    }
    diff_forward(builder->graph, moving.items, seeds, moving.count, results.items, tangents, results.count);
    return tangents;
}

/* The gradients by the pieces, from the cotangents that the caller gives. Those of a Hessian are the same for
 * all directions. */
static Values pull_cotangents(Builder *builder, const AskedOutputs *asked_for, Values pieces) {
    Graph *graph = builder->graph;
    Arena *arena = builder->arena;
    bool directed = builder->program->derivative.mode == DERIVE_REVERSE;
    size_t count = asked_for->values.count;
    Value *seeds = NEW(arena, Value, pieces.count), *gradients = NEW(arena, Value, pieces.count);
    Value *tangents = NEW(arena, Value, count), *cotangents = NEW(arena, Value, count);
    for (size_t i = 0; i < pieces.count; i++) seeds[i] = input_like(graph, pieces.items[i], ROLE_SEED, false);
    diff_forward(graph, pieces.items, seeds, pieces.count, asked_for->values.items, tangents, count);
    for (size_t i = 0; i < count; i++)
        cotangents[i] = ir_is_zero(graph, tangents[i])
                            ? tangents[i]
                            : input_like(graph, asked_for->values.items[i], ROLE_REAL, directed);
    link_outputs(builder, asked_for, cotangents, directed ? builder->seeds : builder->cotangents);
    diff_transpose(graph, seeds, gradients, pieces.count, tangents, cotangents, count);
    return (Values){gradients, pieces.count, pieces.count};
}

static void link_gradient(Builder *builder, InputPiece piece, Value gradient) {
    for (uint32_t lane = 0; lane < ir_width(builder->graph, piece.value); lane++) {
        Entry entry = map_entry(builder->graph, gradient, lane);
        if (entry.value.id)
            add_link(builder, &builder->results[piece.tensor],
                     link_result(builder, entry, builder->program->stage_count - 1, true),
                     piece.entries[lane]);
    }
}

/* A Hessian's product is the tangent of a gradient. */
static void differentiate(Builder *builder, const AskedOutputs *asked_for) {
    const Derivative *asked = &builder->program->derivative;
    if (!asked_for->values.count) return;
    if (asked->mode == DERIVE_FORWARD) {
        link_outputs(builder, asked_for, push_tangents(builder, asked_for->values), builder->results);
        return;
    }
    bool second = asked->mode == DERIVE_HESSIAN;
    Values pieces = find_pieces(builder, second ? asked->products : asked->by, asked_for->values);
    Values gradients = pull_cotangents(builder, asked_for, pieces);
    const Value *results = second ? push_tangents(builder, gradients) : gradients.items;
    for (size_t i = 0; i < pieces.count; i++)
        link_gradient(builder, *trace_piece(builder->trace, pieces.items[i]), results[i]);
}

/* Indices and conditions */

static bool is_computed(const Trace *trace, Entry position) {
    return position.value.id && !trace_piece(trace, position.value);
}

bool program_needs_float64(const Trace *trace, const Signature *signature) {
    const Graph *graph = trace->frame.graph;
    bool needs = trace->host.needs_float64;
    for (size_t i = 0; i < trace->host.indices.count; i++)
        needs |= is_computed(trace, trace->host.indices.items[i].position);
    /* An integer output that is a copy of an input, or a count of rows, must come out exact too. */
    for (size_t i = 0; i < signature->output_count; i++) {
        Tensor output = trace->outputs[i];
        for (size_t j = 0; type_is_integer(output.type) && j < shape_size(&output.shape); j++) {
            Op op = ir_node(graph, output.entries[j].value)->op;
            needs |= op == OP_INPUT || op == OP_SEGMENT_SUM;
        }
    }
    return needs;
}

/* Sets how many stages each index waits for, and the number of stages. */
static void count_stages(const Builder *builder) {
    const Graph *graph = builder->graph;
    FunctionProgram *program = builder->program;
    size_t *waits = NEW(builder->arena, size_t, graph->nodes.count), next = 0;
    program->stage_count = 1;
    for (uint32_t id = 1; next < program->index_count; id++) {
        const Node *node = graph->nodes.items[id];
        const HostIndex *index = &builder->trace->host.indices.items[next];
        for (uint32_t i = 0; i < node->arity; i++)
            if (waits[node->args[i].id] > waits[id]) waits[id] = waits[node->args[i].id];
        if (id != index->input.id) continue;
        if (is_computed(builder->trace, index->position)) waits[id] = waits[index->position.value.id] + 1;
        program->indices[next++].stages = waits[id];
        if (waits[id] >= program->stage_count) program->stage_count = waits[id] + 1;
    }
}

static void link_indices(Builder *builder) {
    FunctionProgram *program = builder->program;
    Graph *graph = builder->graph;
    for (size_t i = 0; i < program->index_count; i++) {
        HostIndex index = builder->trace->host.indices.items[i];
        IndexSource *source = &program->indices[i];
        const InputPiece *piece = trace_piece(builder->trace, index.position.value);
        source->input = piece ? piece->tensor : SIZE_MAX;
        if (piece) {
            source->source =
                (Link){index.position.coefficient, piece->entries[index.position.lane], .count = 1};
        } else {
            drop_unused_lanes(builder, &index.position, 1);
            source->source = link_result(builder, index.position, source->stages - 1, false);
        }
        source->array = ir_input_of(graph, index.input)->array;
        source->target = ir_node(graph, index.input)->target;
        source->key_rows = graph->domains[source->target].rows;
        source->place = kept_text(graph->trap, program->kept, index.place);
    }
}

static void link_conditions(Builder *builder) {
    FunctionProgram *program = builder->program;
    Trap *trap = builder->graph->trap;
    const Host *host = &builder->trace->host;
    program->conditions = KEEP(trap, program->kept, Condition, host->checks.count);
    for (size_t i = 0; i < host->checks.count; i++)
        program->conditions[program->condition_count++] =
            (Condition){link_result(builder, host->checks.items[i].faults, program->stage_count - 1, false),
                        kept_text(trap, program->kept, host->checks.items[i].message)};
}

static Links *keep_links(const Builder *builder, const Links *links, size_t count) {
    Trap *trap = builder->graph->trap;
    Links *copies = kept_add(trap, builder->program->kept, links, count, sizeof *links);
    for (size_t i = 0; i < count; i++)
        copies[i].items =
            kept_add(trap, builder->program->kept, links[i].items, links[i].count, sizeof(Link));
    return copies;
}

const OutputList *program_build(FunctionProgram *program, Trace *trace, const Signature *signature,
                                Target target) {
    Graph *graph = trace->frame.graph;
    Arena *arena = arena_create(graph->trap);
    size_t tensors = signature->argument_count + signature->output_count;
    Builder builder = {program,
                       trace,
                       signature,
                       graph,
                       arena,
                       target,
                       .next_array = ARRAY_COUNT,
                       .written.arena = arena,
                       .inputs = NEW(arena, Links, tensors),
                       .seeds = NEW(arena, Links, tensors),
                       .cotangents = NEW(arena, Links, tensors),
                       .results = NEW(arena, Links, tensors)};
    program->index_count = trace->host.indices.count;
    program->indices = KEEP(graph->trap, program->kept, IndexSource, program->index_count);
    count_stages(&builder);
    builder.stages = NEW(arena, OutputList, program->stage_count);
    link_indices(&builder);
    link_conditions(&builder);
    AskedOutputs asked_for = collect_outputs(&builder);
    if (program->derivative.mode == DERIVE_NONE)
        link_outputs(&builder, &asked_for, NULL, builder.results);
    else
        differentiate(&builder, &asked_for);
    link_inputs(&builder);
    finish_arrays(&builder);
    program->inputs = keep_links(&builder, builder.inputs, tensors);
    program->seeds = keep_links(&builder, builder.seeds, tensors);
    program->cotangents = keep_links(&builder, builder.cotangents, tensors);
    program->results = keep_links(&builder, builder.results, tensors);
    return builder.stages;
}
