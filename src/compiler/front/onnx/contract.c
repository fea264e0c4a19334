/* An ONNX file as a potential: binding its inputs, and taking its outputs. */
#include "compiler/front/onnx/contract.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "compiler/front/onnx/import.h"
#include "compiler/front/onnx/metadata.h"

enum { NEWEST_CONTRACT = 2 };

static const double LARGEST_CUTOFF = 1000;

/* The further inputs, each a number for each system. A new one needs only a row here. */
static const struct {
    const char *name;
    double default_value;
} further_inputs[] = {{"charge", 0}, {"spin", 1}};

enum { FURTHER_INPUTS = COUNT_OF(further_inputs) };

typedef struct {
    Lowering lowering;
    Metadata metadata;
    Imported *imported;
    Value further[FURTHER_INPUTS];
    bool whole[FURTHER_INPUTS]; /* The graph declares it as an integer. */
} Binder;

static Tensor bind_further(Binder *binder, size_t number, const OnnxPort *port) {
    const Lowering *lowering = &binder->lowering;
    binder->whole[number] = port->type == ONNX_INT64 || port->type == ONNX_INT32;
    if (port->type != ONNX_FLOAT && port->type != ONNX_DOUBLE && !binder->whole[number])
        REFUSE(lowering, "it must be of type float32 or float64");
    if (port->dims.count > 1 || (port->dims.count && port->dims.items[0] >= 0 && port->dims.items[0] != 1))
        REFUSE(lowering, "it must have the shape [1]");
    return tensor_fill(lowering, (Shape){.rank = !port->has_shape || port->dims.count, .dims = {1}},
                       binder->whole[number] ? TENSOR_INTEGER : TENSOR_REAL,
                       map_entry(lowering->graph, binder->further[number], 0));
}

static Tensor bind_input(Binder *binder, const OnnxPort *port) {
    const Lowering *lowering = &binder->lowering;
    const Potential *potential = lowering->potential;
    double numbers[LAST_ELEMENT];
    for (uint32_t i = 0; i < binder->imported->element_count; i++) numbers[i] = binder->imported->elements[i];
    const struct {
        const char *name;
        uint32_t domain, rank;
        const Value *values;
    } known[] = {
        {"numbers", DOMAIN_ATOMS, 1, (Value[]){ir_lookup(lowering->graph, potential->species, numbers, 1)}},
        {"centers", DOMAIN_PAIRS, 1, &potential->centers},
        {"neighbors", DOMAIN_PAIRS, 1, &potential->neighbors},
        {"vectors", DOMAIN_PAIRS, 2, potential->vector},
        {"kept", DOMAIN_KEPT, 1, &potential->kept},
        {"reverse", ir_node(lowering->graph, potential->reverse)->domain, 1, &potential->reverse},
        {"first", DOMAIN_TRIPLETS, 1, &potential->first},
        {"second", DOMAIN_TRIPLETS, 1, &potential->second},
        {"queries", DOMAIN_SCORES, 1, &potential->queries},
        {"keys", DOMAIN_SCORES, 1, &potential->keys},
    };
    Text names = {.arena = lowering->arena};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        text_add(&names, "%s%s", i ? ", " : "", known[i].name);
        if (!bytes_equal(port->name, known[i].name)) continue;
        bool real = known[i].rank == 2;
        Shape shape = {(int)known[i].rank, {1, 3}, known[i].domain, 0, 1};
        const double *dims = port->dims.items;
        if (real ? port->type != ONNX_FLOAT && port->type != ONNX_DOUBLE
                 : port->type != ONNX_INT64 && port->type != ONNX_INT32)
            REFUSE(lowering, "it must be of type %s", real ? "float32 or float64" : "int64");
        if (port->has_shape && (port->dims.count != known[i].rank || (real && dims[1] >= 0 && dims[1] != 3)))
            REFUSE(lowering, "it must have the shape %s", shape_text(lowering, &shape));
        if (port->has_shape && dims[0] >= 0) shape_refuse_baked(lowering, (size_t)dims[0], shape.domain);
        Entry *entries = map_new(lowering, shape_size(&shape));
        for (size_t j = 0; j < shape_size(&shape); j++)
            entries[j] = map_entry(lowering->graph, known[i].values[j], 0);
        return (Tensor){shape, real ? TENSOR_REAL : TENSOR_INTEGER, entries};
    }
    for (size_t i = 0; i < FURTHER_INPUTS; i++) {
        if (bytes_equal(port->name, further_inputs[i].name)) return bind_further(binder, i, port);
        text_add(&names, ", %s", further_inputs[i].name);
    }
    REFUSE(lowering, "a potential's inputs are %s", names.bytes);
}

static bool is_initializer(const OnnxModel *model, Bytes name) {
    for (size_t i = 0; i < model->initializers.count; i++)
        if (name.size && bytes_same(model->initializers.items[i].name, name)) return true;
    return false;
}

static const OnnxPort *find_port(const OnnxPort *ports, size_t count, Bytes name) {
    for (size_t i = 0; i < count; i++)
        if (bytes_same(ports[i].name, name)) return &ports[i];
    return NULL;
}

#define FIND_PORT(list, name) find_port((list).items, (list).count, (Bytes){name, strlen(name)})

/* Outputs */

static Value take_scalar(const Lowering *lowering, const char *name, Tensor tensor, uint32_t domain,
                         TensorType type) {
    trap_place(lowering->graph->trap, "output '%s'", name);
    if (!tensor.shape.domain && shape_size(&tensor.shape) > 1)
        shape_refuse_baked(lowering, shape_size(&tensor.shape), domain);
    if (tensor.shape.domain != domain || shape_size(&tensor.shape) != 1 || tensor.type != type)
        REFUSE(lowering, "it must be %s and have the shape [%s], not %s",
               type == TENSOR_REAL ? "real" : "boolean", lowering->graph->domains[domain].name,
               shape_text(lowering, &tensor.shape));
    return ir_add(lowering->graph, map_lift(lowering, map_scalar(lowering, tensor.entries[0]), domain),
                  ir_number(lowering->graph, 0));
}

static void take_keep(const Binder *binder, Tensor tensor) {
    const Graph *graph = binder->lowering.graph;
    Value keep = binder->imported->keep =
        take_scalar(&binder->lowering, "keep", tensor, DOMAIN_PAIRS, TENSOR_BOOLEAN);
    const uint32_t *uses = ir_count_uses(graph, binder->lowering.arena, &keep, 1);
    for (uint32_t id = 1; id <= keep.id; id++) {
        uint32_t domain = graph->nodes.items[id]->domain;
        if (uses[id] && (domain == DOMAIN_KEPT || domain == DOMAIN_TRIPLETS || domain == DOMAIN_SCORES))
            REFUSE(&binder->lowering, "it depends on `kept`, or on reverse pairs, triplets or scores, which "
                                      "are only listed once `keep` is known");
    }
}

static ImportedPort *add_port(const Binder *binder, PortKind kind, Bytes name, const Entry *entries) {
    Arena *arena = binder->lowering.graph->arena;
    ImportedPort added = {{.kind = kind, .domain = DOMAIN_SYSTEMS, .width = 1},
                          entries ? arena_copy(arena, entries, 1, sizeof *entries) : NULL};
    snprintf(added.port.name, sizeof added.port.name, "%.*s", (int)name.size, name.bytes);
    PUSH(arena, binder->imported->ports, added);
    return &binder->imported->ports.items[binder->imported->ports.count - 1];
}

static void take_output(const Binder *binder, Bytes name, Tensor tensor) {
    const Lowering *lowering = &binder->lowering;
    const Shape *shape = &tensor.shape;
    trap_place(lowering->graph->trap, "output '%.*s'", BYTES_TEXT(name));
    if (shape->domain && (shape->domain != DOMAIN_ATOMS || shape->axis || shape->dims[0] != 1))
        REFUSE(lowering, "it must have the shape [atoms, ...] or no dynamic axis, not %s",
               shape_text(lowering, shape));
    ImportedPort *added = add_port(binder, PORT_OUTPUT, name, NULL);
    PlanPort *port = &added->port;
    if (shape->domain) port->domain = DOMAIN_ATOMS;
    for (int axis = shape->domain != 0; axis < shape->rank; axis++)
        port->width *= port->shape[port->rank++] = shape->dims[axis];
    Entry *entries = arena_copy(lowering->graph->arena, tensor.entries, port->width, sizeof *entries);
    for (Entry *entry = entries; entry < entries + port->width; entry++) {
        if (map_is_index(lowering->graph, *entry)) REFUSE(lowering, "it is an index, not a number");
        if (map_counted_domain(lowering->graph, *entry))
            *entry = map_entry(lowering->graph, map_scalar(lowering, *entry), 0);
        if (entry->value.id) entry->value = map_lift(lowering, entry->value, port->domain);
    }
    added->entries = entries;
}

/* An output that was not asked for is never lowered, so it may hold any operator. Only its declaration is
 * known. */
static void offer_output(const Binder *binder, const OnnxPort *declared) {
    PlanPort *port = &add_port(binder, PORT_OFFERED, declared->name, NULL)->port;
    bool by_atom = declared->dims.count && declared->dims.items[0] < 0;
    if (by_atom) port->domain = DOMAIN_ATOMS;
    for (size_t axis = by_atom; axis < declared->dims.count && port->rank < PORT_MOST_AXES; axis++)
        port->width *= port->shape[port->rank++] =
            (size_t)fmin(fmax(declared->dims.items[axis], 0), MAP_ENTRY_LIMIT);
}

static bool is_further_output(const OnnxPort *port) {
    return port->name.size && port->name.size < sizeof((PlanPort *)0)->name &&
           !bytes_equal(port->name, "energies") && !bytes_equal(port->name, "keep");
}

/* For each output of the model, whether the list names it. */
static const bool *find_wanted(const Binder *binder, const char *list) {
    const OnnxModel *model = binder->metadata.model;
    bool *wanted = NEW(binder->metadata.arena, bool, model->outputs.count);
    while (list && *list) {
        Bytes name = {list, strcspn(list, ",")};
        list += name.size + (list[name.size] == ',');
        const OnnxPort *port = find_port(model->outputs.items, model->outputs.count, name);
        if (port && is_further_output(port)) {
            wanted[port - model->outputs.items] = true;
            continue;
        }
        Text offered = {.arena = binder->metadata.arena};
        for (port = model->outputs.items; port < model->outputs.items + model->outputs.count; port++)
            if (is_further_output(port))
                text_add(&offered, "%s%.*s", offered.size ? ", " : "", BYTES_TEXT(port->name));
        trap_raise(binder->lowering.graph->trap, GRADYN_BAD_ARGUMENT,
                   "it has no further output '%.*s'; it offers %s", BYTES_TEXT(name),
                   offered.size ? offered.bytes : "none");
    }
    return wanted;
}

static void lower_outputs(const Binder *binder, Bytes file, const Tensor *inputs, const bool *wanted) {
    const OnnxModel *model = binder->metadata.model;
    Arena *arena = binder->metadata.arena;
    Names names = {0};
    PUSH(arena, names, (Bytes){"energies", strlen("energies")});
    if (binder->imported->potential.kept.id) PUSH(arena, names, (Bytes){"keep", strlen("keep")});
    bool has_coulomb = metadata_find(binder->metadata, "coulomb_width");
    if (has_coulomb && !FIND_PORT(model->outputs, "charges"))
        trap_raise(arena_trap(arena), GRADYN_BAD_MODEL,
                   "its metadata 'coulomb_width' asks for the Coulomb energy of its charges, but it has no "
                   "output named 'charges'");
    if (has_coulomb) PUSH(arena, names, (Bytes){"charges", strlen("charges")});
    size_t further = names.count;
    for (size_t i = 0; i < model->outputs.count; i++)
        if (wanted[i]) PUSH(arena, names, model->outputs.items[i].name);
    Tensor *tensors = NEW(arena, Tensor, names.count);
    onnx_lower_all(&binder->lowering, model, file, inputs, names.items, tensors, names.count);
    binder->imported->energies =
        take_scalar(&binder->lowering, "energies", tensors[0], DOMAIN_ATOMS, TENSOR_REAL);
    if (binder->imported->potential.kept.id) take_keep(binder, tensors[1]);
    if (has_coulomb)
        binder->imported->charges =
            take_scalar(&binder->lowering, "charges", tensors[further - 1], DOMAIN_ATOMS, TENSOR_REAL);
    for (const OnnxPort *port = model->outputs.items; port < model->outputs.items + model->outputs.count;
         port++)
        if (*wanted++)
            take_output(binder, port->name, tensors[further++]);
        else if (is_further_output(port))
            offer_output(binder, port);
    trap_place(binder->lowering.graph->trap, "%s", "");
}

/* What the model demands of a structure */

/* Counts are compared by cross-multiplying, which is exact where a quotient would round. */
static void require_composition(const Binder *binder) {
    Graph *graph = binder->lowering.graph;
    const Imported *imported = binder->imported;
    double parts[LAST_ELEMENT + 1] = {0}, total = 0;
    metadata_elements(binder->metadata, "composition", true, parts);
    for (int number = 1; number <= LAST_ELEMENT; number++) total += parts[number];
    Value atoms = map_count(&binder->lowering, DOMAIN_ATOMS), matches = ir_number(graph, 1);
    Text formula = {.arena = graph->arena};
    for (int32_t number = 1; number <= LAST_ELEMENT; number++) {
        if (!(parts[number] > 0)) continue;
        double present[LAST_ELEMENT];
        for (uint32_t i = 0; i < imported->element_count; i++) present[i] = imported->elements[i] == number;
        Value count =
            ir_segment(graph, OP_SEGMENT_SUM, ir_lookup(graph, imported->potential.species, present, 1),
                       imported->potential.systems);
        matches = ir_mul(
            graph, matches,
            ir_binary(graph, OP_EQUAL, ir_scale(graph, count, total), ir_scale(graph, atoms, parts[number])));
        text_add(&formula, "%s%.0f", gradyn_element_symbol(number), parts[number]);
    }
    PUSH(graph->arena, *binder->lowering.checks,
         (HostCheck){map_entry(graph, ir_sub(graph, ir_number(graph, 1), matches), 0),
                     text_format(graph->arena,
                                 "the model was made for the composition %.120s and its multiples only; "
                                 "export it again for this one",
                                 formula.bytes)});
}

static const uint32_t *count_port_uses(const Binder *binder, Values roots) {
    const Imported *imported = binder->imported;
    for (const ImportedPort *port = imported->ports.items;
         port < imported->ports.items + imported->ports.count; port++)
        for (size_t i = 0; port->entries && i < port->port.width; i++)
            PUSH(binder->metadata.arena, roots, port->entries[i].value);
    return ir_count_uses(binder->lowering.graph, binder->metadata.arena, roots.items, roots.count);
}

/* Adds a port for each check, and for each further input that the model reads or gives a range for. Returns
 * the uses of every node. An input that picks a row must be a whole number, or a charge of 0.5 would silently
 * be taken for 0. */
static const uint32_t *add_demands(const Binder *binder) {
    Arena *arena = binder->metadata.arena;
    const HostChecks *checks = binder->lowering.checks;
    if (metadata_find(binder->metadata, "composition")) require_composition(binder);
    Values roots = {0};
    for (const HostCheck *check = checks->items; check < checks->items + checks->count; check++) {
        size_t seen = 0;
        while (seen < roots.count && roots.items[seen].id != check->faults.value.id) seen++;
        if (seen < roots.count) continue;
        add_port(binder, PORT_CHECK, (Bytes){check->message, strlen(check->message)}, &check->faults);
        PUSH(arena, roots, check->faults.value);
    }
    const uint32_t *picks = ir_count_uses(binder->lowering.graph, arena, roots.items, roots.count);
    PUSH(arena, roots, binder->imported->energies);
    PUSH(arena, roots, binder->imported->keep);
    PUSH(arena, roots, binder->imported->charges);
    const uint32_t *uses = count_port_uses(binder, roots);
    for (size_t i = 0; i < FURTHER_INPUTS; i++) {
        Value input = binder->further[i];
        PlanPort *port =
            &add_port(binder, PORT_INPUT, (Bytes){further_inputs[i].name, strlen(further_inputs[i].name)},
                      uses[input.id] ? &(Entry){1, input, 0} : NULL)
                 ->port;
        port->default_value = further_inputs[i].default_value;
        port->low = -(port->high = INT32_MAX);
        port->step = picks[input.id] || binder->whole[i];
        if (!metadata_range(binder->metadata, port) && !uses[input.id]) binder->imported->ports.count--;
    }
    return uses;
}

static Imported read_metadata(Metadata metadata, const bool *wanted) {
    Trap *trap = arena_trap(metadata.arena);
    if (metadata_count(metadata, "contract") > NEWEST_CONTRACT)
        trap_raise(
            trap, GRADYN_BAD_MODEL,
            "it follows contract %u, and this release of gradyn knows only up to %d; install a later one",
            metadata_count(metadata, "contract"), NEWEST_CONTRACT);

    Imported imported = {.cutoff = metadata_length(metadata, "cutoff", LARGEST_CUTOFF),
                         .coulomb_width = metadata_width(metadata, "coulomb_width", LARGEST_CUTOFF),
                         .max_neighbors = metadata_count(metadata, "max_neighbors")};
    double present[LAST_ELEMENT + 1] = {0};
    metadata_elements(metadata, "elements", false, present);
    for (int32_t number = 1; number <= LAST_ELEMENT; number++) {
        if (wanted && wanted[number] && !(present[number] > 0))
            trap_raise(trap, GRADYN_BAD_STRUCTURE, "it does not know the element %s",
                       gradyn_element_symbol(number));
        if (wanted ? wanted[number] : present[number] > 0)
            imported.elements[imported.element_count++] = number;
    }
    return imported;
}

static Imported import_potential(Trap *trap, Bytes file, const char *outputs, const TrainedWeights *weights,
                                 const bool *elements) {
    Arena *arena = arena_create(trap);
    OnnxModel model = wire_read_model(arena, file);
    Imported imported = read_metadata((Metadata){arena, &model}, elements);
    if (!FIND_PORT(model.outputs, "energies"))
        trap_raise(trap, GRADYN_BAD_MODEL, "it has no output named 'energies'");
    Potential *potential = &imported.potential;
    *potential = ir_potential(trap, imported.element_count);
    if (weights)
        potential->graph->folds = arena_copy(
            potential->graph->arena,
            &(Folds){potential->graph->arena, weights->numbers, .weight_count = (uint32_t)weights->count}, 1,
            sizeof(Folds));
    const OnnxPort *kept = FIND_PORT(model.inputs, "kept");
    if (kept && !is_initializer(&model, kept->name)) {
        if (!FIND_PORT(model.outputs, "keep"))
            trap_raise(trap, GRADYN_BAD_MODEL,
                       "it takes 'kept', but has no output named 'keep' to choose those pairs");
        ir_prune(potential);
    }
    Binder binder = {
        {potential, potential->graph, arena_create(trap), .checks = &(HostChecks){0}, .weights = weights},
        {arena, &model},
        .imported = &imported};
    const bool *wanted = find_wanted(&binder, outputs);
    for (uint32_t i = 0; i < FURTHER_INPUTS; i++)
        binder.further[i] = ir_input(potential->graph, (Input){further_inputs[i].name, ROLE_REAL,
                                                               DOMAIN_SYSTEMS, .array = ARRAY_FIRST_FREE,
                                                               .column = i, .stride = FURTHER_INPUTS});
    Tensor *inputs = NEW(arena, Tensor, model.inputs.count);
    for (size_t i = 0; i < model.inputs.count; i++) {
        const OnnxPort *port = &model.inputs.items[i];
        trap_place(trap, "input '%.*s'", BYTES_TEXT(port->name));
        if (!is_initializer(&model, port->name)) inputs[i] = bind_input(&binder, port);
    }
    lower_outputs(&binder, file, inputs, wanted);
    const uint32_t *uses = add_demands(&binder);
    if (uses[potential->first.id] || uses[potential->second.id])
        imported.triplet_cutoff = metadata_length(binder.metadata, "triplet_cutoff", imported.cutoff);
    arena_clear(binder.lowering.arena);
    arena_clear(arena);
    return imported;
}

Imported onnx_import_potential(Trap *trap, const void *bytes, size_t size, const char *outputs) {
    return import_potential(trap, (Bytes){bytes, size}, outputs, NULL, NULL);
}

Imported onnx_import_for_training(Trap *trap, Bytes file, const TrainedWeights *weights, const bool *wanted) {
    return import_potential(trap, file, NULL, weights, wanted);
}
