/* Lowers a function's graph to a row program for one form of its inputs. */
#include "compiler/front/function/function.h"
#include "compiler/front/onnx/call.h"
#include "compiler/front/onnx/import.h"

const InputPiece *trace_piece(const Trace *trace, Value value) {
    uint32_t number = intern_find(&trace->piece_values, &value, sizeof value);
    return number == INTERN_ABSENT ? NULL : &trace->pieces.items[number];
}

/* `key` is the input's number, and then `width` entries. */
static Value find_piece(Trace *trace, uint32_t domain, const uint32_t *key, uint32_t width) {
    Graph *graph = trace->frame.graph;
    uint32_t number = intern(&trace->piece_keys, key, (1 + width) * sizeof *key);
    if (number == trace->pieces.count) {
        Value value = ir_input(graph, (Input){"input", ROLE_REAL, domain, .width = width});
        const uint32_t *own = trace->piece_keys.keys.items[number].bytes;
        PUSH(graph->arena, trace->pieces, (InputPiece){value, key[0], own + 1});
        intern(&trace->piece_values, &value, sizeof value);
    }
    return trace->pieces.items[number].value;
}

static Value choose_lanes(void *context, Value input, const uint32_t *lanes, uint32_t count) {
    Trace *trace = context;
    Graph *graph = trace->frame.graph;
    const InputPiece *piece = trace_piece(trace, input);
    uint32_t *key = NEW(graph->scratch, uint32_t, 1 + count);
    key[0] = (uint32_t)piece->tensor;
    for (uint32_t lane = 0; lane < count; lane++) key[1 + lane] = piece->entries[lanes[lane]];
    bool one_entry = !memcmp(key + 1, key + 2, (count - 1) * sizeof *key);
    Value chosen = find_piece(trace, ir_node(graph, input)->domain, key, one_entry ? 1 : count);
    arena_clear(graph->scratch);
    return ir_splat(graph, chosen, count);
}

/* The shape, built again axis by axis, which checks it against the limits on a tensor. */
static Shape checked_shape(const Lowering *lowering, const Shape *given) {
    Shape shape = {0};
    shape_add_axes(lowering, &shape, given, 0, given->rank);
    return shape;
}

static Tensor input_tensor(Trace *trace, size_t number, const Shape *given, gradyn_type type) {
    const Lowering *lowering = &trace->lowering;
    Shape shape = checked_shape(lowering, given);
    uint32_t size = (uint32_t)shape_size(&shape), *key = NEW(lowering->arena, uint32_t, 1 + size);
    key[0] = (uint32_t)number;
    for (uint32_t i = 0; i < size; i++) key[1 + i] = i;
    Value whole =
        size ? find_piece(trace, shape.domain ? shape.domain : DOMAIN_SYSTEMS, key, size) : (Value){0};
    Entry *entries = map_new(lowering, size);
    for (uint32_t i = 0; i < size; i++) entries[i] = (Entry){1, whole, i};
    return (Tensor){shape, onnx_tensor_type(lowering, type), entries};
}

static Tensor constant_tensor(const Lowering *lowering, const gradyn_tensor *bound) {
    Shape shape = {0};
    for (size_t axis = 0; axis < bound->rank; axis++) shape_add(lowering, &shape, (size_t)bound->shape[axis]);
    return (Tensor){shape, onnx_tensor_type(lowering, bound->type),
                    map_numbers(lowering, bound->data, shape_size(&shape))};
}

/* By port. Each promoted initializer gets a port of its own, whose tensor takes the place of the stored one.
 */
static const Tensor *bind_inputs(Trace *trace, const Signature *signature, const FunctionForm *form,
                                 OnnxModel *model) {
    Trap *trap = trace->frame.graph->trap;
    Tensor *tensors = NEW(trace->lowering.arena, Tensor, model->inputs.count + signature->argument_count);
    for (size_t i = 0; i < signature->input_count; i++) {
        trap_place(trap, "input '%.80s'", signature->inputs[i].name);
        tensors[signature->declared[i].port] =
            input_tensor(trace, i, &form->inputs[i], signature->inputs[i].type);
    }
    for (size_t i = 0; i < signature->constant_count; i++) {
        const Bound *bound = &signature->constants[i];
        trap_place(trap, "input '%.80s'", bound->tensor.name);
        tensors[bound->port] = constant_tensor(&trace->lowering, &bound->tensor);
    }
    for (size_t i = signature->input_count; i < signature->argument_count; i++) {
        if (!form->promoted[i]) continue;
        trap_place(trap, "initializer '%.80s'", signature->inputs[i].name);
        tensors[model->inputs.count] = input_tensor(trace, i, &form->inputs[i], signature->inputs[i].type);
        Bytes name = model->initializers.items[signature->declared[i].port].name;
        PUSH(trace->lowering.arena, model->inputs, (OnnxPort){.name = name});
    }
    return tensors;
}

Trace *trace_function(Trap *trap, const Signature *signature, const FunctionForm *form) {
    Arena *arena = arena_create(trap);
    Trace *trace = NEW(arena, Trace, 1);
    trace->frame = ir_potential(trap, 0);
    Graph *graph = trace->frame.graph;
    graph->choose_lanes = choose_lanes;
    graph->choose_context = trace;
    trace->piece_keys.arena = trace->piece_values.arena = arena;
    trace->lowering = (Lowering){&trace->frame, graph, arena, &trace->host, .work = NEW(arena, size_t, 1)};
    host_begin(&trace->host);
    for (uint32_t i = 0; i < form->size_count; i++)
        host_add_size(&trace->host, &trace->frame, form->size_names[i]);

    OnnxModel model = wire_read_model(arena, signature->file);
    size_t count = signature->output_count;
    Bytes *names = NEW(arena, Bytes, count);
    for (size_t i = 0; i < count; i++) names[i] = model.outputs.items[i].name;
    trace->outputs = NEW(arena, Tensor, count);
    const Tensor *inputs = bind_inputs(trace, signature, form, &model);
    onnx_lower_all(&trace->lowering, &model, signature->file, inputs, names, trace->outputs, count);
    for (size_t i = 0; i < count; i++)
        trace->outputs[i] = tensor_count_rows(&trace->lowering, trace->outputs[i]);
    trap_place(trap, "%s", "");
    return trace;
}
