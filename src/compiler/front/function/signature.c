/* The inputs, outputs and initializers that a graph declares, and the constants bound to it. */
#include <math.h>

#include "base/text.h"
#include "compiler/front/function/function.h"
#include "compiler/front/stablehlo/stablehlo.h"

/* Inputs and outputs are found by a linear search for their name, so their number is limited. */
enum { PORT_LIMIT = 4096 };

typedef struct {
    Trap *trap;
    Arena *arena;
    Signature *signature;
    Interner size_names;
} Reading;

static const char *keep_name(const Reading *reading, Bytes name) {
    return kept_text(reading->trap, &reading->signature->kept, bytes_string(reading->arena, name));
}

static gradyn_tensor describe(const Reading *reading, const OnnxPort *port, const char *role) {
    trap_place(reading->trap, "%s '%.*s'", role, BYTES_TEXT(port->name));
    /* An output need not declare its type. */
    if (!wire_type_size(port->type) && (port->type || *role == 'i'))
        trap_raise(reading->trap, GRADYN_BAD_MODEL,
                   "it is not a tensor of float32, float64, integers or bool");
    if (port->dims.count > GRADYN_MAX_RANK)
        trap_raise(reading->trap, GRADYN_BAD_MODEL, "it has more than %d axes", GRADYN_MAX_RANK);
    gradyn_tensor tensor = {keep_name(reading, port->name), (gradyn_type)port->type,
                            .rank = port->dims.count};
    for (size_t axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = (int64_t)fmax(fmin(port->dims.items[axis], 0x1p62), -1);
    return tensor;
}

static Declared declare(Reading *reading, const OnnxPort *port, size_t number) {
    Declared declared = {number, .has_shape = port->has_shape};
    for (size_t axis = 0; axis < port->dims.count; axis++) {
        if (port->dims.items[axis] >= 0) continue;
        Bytes name = port->sizes.items[axis];
        if (!name.size || bytes_equal(name, "?")) {
            const char *own = text_format(reading->arena, "size %zu of input %zu", axis, number);
            name = (Bytes){own, strlen(own)};
        }
        declared.sizes[axis] = intern(&reading->size_names, name.bytes, name.size);
        declared.size_names[axis] = keep_name(reading, name);
    }
    return declared;
}

static Bound bind(const Reading *reading, const OnnxPort *port, size_t number, const gradyn_tensor *given) {
    Trap *trap = reading->trap;
    gradyn_tensor declared = describe(reading, port, "input");
    trap_place(trap, "%s", "");
    gradyn_error error;
    if (values_check(given, "constant", &error)) trap_raise(trap, error.status, "%s", error.message);
    bool fits = !port->has_shape || given->rank == declared.rank;
    for (size_t axis = 0; fits && axis < declared.rank; axis++)
        fits = declared.shape[axis] < 0 || declared.shape[axis] == given->shape[axis];
    if (!fits)
        trap_raise(trap, GRADYN_BAD_ARGUMENT, "the constant '%.80s' has the shape %s, but the graph takes %s",
                   given->name, values_shape_text(given).text, values_shape_text(&declared).text);
    if (values_count(given) > MAP_ENTRY_LIMIT)
        trap_raise(trap, GRADYN_BAD_ARGUMENT, "the constant '%.80s' has more than %d entries", given->name,
                   MAP_ENTRY_LIMIT);
    Bound bound = {number, *given};
    bound.tensor.name = declared.name;
    bound.tensor.type = declared.type;
    bound.tensor.data = KEEP(trap, &reading->signature->kept, double, values_count(given));
    values_read(given, bound.tensor.data);
    /* No limit applies here: exporters write the largest integer as a bound that means "all". It fails only
     * if it is computed with. */
    if (values_check_type(given, bound.tensor.data, declared.type, INFINITY, &error))
        trap_raise(trap, error.status, "%s", error.message);
    return bound;
}

/* The constant that is bound to each port, or NULL. */
static const gradyn_tensor **match_constants(const Reading *reading, const OnnxModel *model,
                                             gradyn_tensors constants) {
    const gradyn_tensor **matched = NEW(reading->arena, const gradyn_tensor *, model->inputs.count);
    for (size_t i = 0; i < constants.count; i++) {
        if (!constants.items || !constants.items[i].name)
            trap_raise(reading->trap, GRADYN_BAD_ARGUMENT, "constant %zu or its name is NULL", i);
        const char *name = constants.items[i].name;
        size_t port = 0;
        while (port < model->inputs.count && !bytes_equal(model->inputs.items[port].name, name)) port++;
        if (port == model->inputs.count || matched[port])
            trap_raise(reading->trap, GRADYN_BAD_ARGUMENT, "the constant '%.80s' is %s", name,
                       port == model->inputs.count ? "no input of the graph" : "given twice");
        matched[port] = &constants.items[i];
    }
    return matched;
}

static void read_inputs(Reading *reading, const OnnxModel *model, gradyn_tensors constants) {
    Trap *trap = reading->trap;
    Signature *signature = reading->signature;
    const gradyn_tensor **matched = match_constants(reading, model, constants);
    size_t most = model->inputs.count + model->initializers.count;
    signature->inputs = KEEP(trap, &signature->kept, gradyn_tensor, most);
    signature->declared = KEEP(trap, &signature->kept, Declared, most);
    signature->constants = KEEP(trap, &signature->kept, Bound, constants.count);
    Interner stored = {.arena = reading->arena};
    for (size_t i = 0; i < model->initializers.count; i++)
        intern(&stored, model->initializers.items[i].name.bytes, model->initializers.items[i].name.size);
    for (size_t i = 0; i < model->inputs.count; i++) {
        const OnnxPort *port = &model->inputs.items[i];
        if (matched[i]) {
            signature->constants[signature->constant_count++] = bind(reading, port, i, matched[i]);
        } else if (intern_find(&stored, port->name.bytes, port->name.size) == INTERN_ABSENT) {
            size_t number = signature->input_count++;
            signature->inputs[number] = describe(reading, port, "input");
            signature->declared[number] = declare(reading, port, i);
            if (values_find(signature->inputs, number, signature->inputs[number].name) < number)
                trap_raise(trap, GRADYN_BAD_MODEL, "it is declared twice");
        }
    }
}

/* Reads the type and the shape of an encoded tensor, and not its numbers, which only a few calls need.
 * Returns false if a gradyn_tensor cannot have that shape. The field numbers are those of onnx.proto. */
static bool read_header(const Reading *reading, Bytes encoded, gradyn_tensor *tensor) {
    ProtobufReader reader = {reading->arena, reading->signature->file.bytes, .rest = encoded};
    tensor->type = (gradyn_type)(int32_t)protobuf_find_integer(reader, 2, 0);
    LIST(uint64_t) dims = {0};
    while (protobuf_next(&reader) && dims.count <= GRADYN_MAX_RANK) {
        if (reader.field != 1) continue;
        if (reader.encoding == PROTOBUF_VARINT) {
            PUSH(reading->arena, dims, reader.integer);
            continue;
        }
        for (ProtobufReader packed = protobuf_enter(&reader);
             packed.rest.size && dims.count <= GRADYN_MAX_RANK;)
            PUSH(reading->arena, dims, protobuf_take_scalar(&packed, PROTOBUF_VARINT));
    }
    double size = 1;
    for (; tensor->rank < dims.count && tensor->rank < GRADYN_MAX_RANK; tensor->rank++) {
        tensor->shape[tensor->rank] = (int64_t)dims.items[tensor->rank];
        size *= fmax((double)dims.items[tensor->rank], 1);
    }
    return tensor->rank == dims.count && size <= WIRE_NUMBER_LIMIT;
}

/* An initializer that no call can name is no fault, since the graph may not need it. */
static void read_initializers(const Reading *reading, const OnnxModel *model) {
    Signature *signature = reading->signature;
    signature->argument_count = signature->input_count;
    signature->unlisted = KEEP(reading->trap, &signature->kept, gradyn_tensor, model->initializers.count);
    /* Of several with one name the graph reads the last, and none if a constant is bound to that name. */
    Interner names = {.arena = reading->arena};
    size_t *last = NEW(reading->arena, size_t, model->initializers.count + signature->constant_count);
    for (size_t i = 0; i < model->initializers.count; i++)
        last[intern(&names, model->initializers.items[i].name.bytes,
                    model->initializers.items[i].name.size)] = i;
    for (const Bound *bound = signature->constants; bound < signature->constants + signature->constant_count;
         bound++)
        last[intern(&names, bound->tensor.name, strlen(bound->tensor.name))] = SIZE_MAX;
    for (size_t name = 0; name < names.keys.count; name++) {
        if (last[name] == SIZE_MAX) continue;
        const OnnxNamed *stored = &model->initializers.items[last[name]];
        gradyn_tensor tensor = {.name = keep_name(reading, stored->name)};
        if (read_header(reading, stored->bytes, &tensor) && values_are_real(tensor.type)) {
            signature->declared[signature->argument_count] =
                (Declared){last[name], stored->bytes, .has_shape = true};
            signature->inputs[signature->argument_count++] = tensor;
        } else {
            signature->unlisted[signature->unlisted_count++] = tensor;
        }
    }
}

void signature_read(Trap *trap, Signature *signature, Bytes file, gradyn_tensors constants) {
    Arena *arena = arena_create(trap);
    Reading reading = {trap, arena, signature, {.arena = arena}};
    if ((signature->is_from_jax = stablehlo_recognise(file))) file = stablehlo_translate(arena, file, false);
    file = signature->file = (Bytes){kept_add(trap, &signature->kept, file.bytes, file.size, 1), file.size};
    OnnxModel model = wire_read_model(arena, file);
    if (!model.outputs.count || model.outputs.count > PORT_LIMIT || model.inputs.count > PORT_LIMIT)
        trap_raise(trap, GRADYN_BAD_MODEL,
                   "a function needs an output, and may have %d inputs and outputs each", PORT_LIMIT);
    read_inputs(&reading, &model, constants);
    signature->outputs = KEEP(trap, &signature->kept, gradyn_tensor, model.outputs.count);
    for (size_t i = 0; i < model.outputs.count; i++)
        signature->outputs[signature->output_count++] = describe(&reading, &model.outputs.items[i], "output");
    trap_place(trap, "%s", "");
    read_initializers(&reading, &model);
    arena_clear(arena);
}

bool signature_has_sizes(const Signature *signature) {
    for (size_t i = 0; i < signature->input_count; i++)
        for (size_t axis = 0; axis < signature->inputs[i].rank; axis++)
            if (signature_is_dynamic(signature, i, axis)) return true;
    return false;
}

bool signature_has_shapes(const Signature *signature) {
    for (size_t i = 0; i < signature->input_count; i++)
        if (!signature->declared[i].has_shape) return false;
    return true;
}
