/* ONNX's branches and loops, as arrays. Both branches run, and a loop's body is lowered once for all its
 * turns. */
#include "compiler/front/arrays/node.h"

static const OnnxModel *graph_of(const NodeCall *call, const char *name, size_t inputs, size_t outputs) {
    const OnnxAttribute *attribute = node_attribute(call, name);
    if (!attribute || !attribute->graph.bytes) NODE_REFUSE(call, "it has no '%s'", name);
    OnnxModel *graph = NEW(call->arrays->arena, OnnxModel, 1);
    *graph = wire_read_graph(call->arrays->arena, call->scope->import->file, attribute->graph);
    if (graph->inputs.count != inputs || graph->outputs.count < outputs)
        NODE_REFUSE(call, "its '%s' does not fit its inputs and outputs", name);
    return graph;
}

static bool is_known(const NodeCall *call, Array truth, bool value) {
    return expr_equals(node_exprs(call), array_uniform(call->arrays, truth), value);
}
static Array as_truth(const NodeCall *call, Array a) {
    return as_type(call, array_reshape(call->arrays, a, (Dims){0}), TYPE_TRUTH);
}
static Array both(const NodeCall *call, Array a, Array b) { return b.id ? meet(call, EXPR_AND, a, b) : a; }

static Array *lower_branch(const NodeCall *call, const char *name, Array taken) {
    ArrayScope scope = node_inner_scope(call, graph_of(call, name, 0, call->node->outputs.count));
    if (!is_known(call, taken, true)) scope.taken = both(call, taken, scope.taken);
    return node_lower_graph(call, scope, NULL);
}

static Array lower_if(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Array condition = as_truth(call, call->inputs[0]);
    size_t first_demand = arrays->demands.count;
    const Array *yes = is_known(call, condition, false) ? NULL : lower_branch(call, "then_branch", condition);
    const Array *no = is_known(call, condition, true)
                          ? yes
                          : lower_branch(call, "else_branch", of(call, EXPR_NOT, condition));
    if (!yes) yes = no;
    for (size_t i = 0; yes && i < call->node->outputs.count; i++) {
        Dims first = dims_of(call, yes[i]), second = dims_of(call, no[i]);
        if (first.rank != second.rank) NODE_REFUSE(call, "its branches differ in shape");
        for (int axis = 0; axis < first.rank; axis++)
            array_unify(arrays, first.at[axis], second.at[axis], true);
        call->outputs[i] = either(call, condition, yes[i], no[i]);
    }
    /* What only one branch demands need not hold for the sizes that choose the other. */
    for (size_t i = first_demand; yes != no && i < arrays->demands.count; i++)
        arrays->demands.items[i].is_guess = true;
    return call->outputs[0];
}

/* A Loop or a Scan. The carries are the counter, the fault, the condition, and then the node's states. */
enum { FAULT = 1, CONDITION, STATES };

typedef struct {
    const NodeCall *call;
    ArrayLoop loop;
    size_t states, collected;
    const Array *scanned; /* For a Scan, with their first axes in the order of the turns. NULL for a Loop. */
    size_t scanned_count;
    const Array *results; /* Of the body, from the first state on. */
} LoopDraft;

static LoopDraft begin_loop(const NodeCall *call, Array condition, const Array *states, size_t count) {
    Arrays *arrays = call->arrays;
    size_t outputs = call->node->outputs.count;
    LoopDraft draft = {call,
                       {call->scope->depth + 1, .count = STATES + (uint32_t)count},
                       count,
                       .collected = outputs > count ? outputs - count : 0};
    Carry *carries = draft.loop.carries = NEW(arrays->arena, Carry, draft.loop.count + draft.collected);
    carries[0] = array_counter(arrays, draft.loop.depth);
    for (uint32_t i = FAULT; i < draft.loop.count; i++) {
        carries[i].first = i == FAULT       ? call->scope->import->fault
                           : i == CONDITION ? condition
                                            : states[i - STATES];
        if (!carries[i].first.id) NODE_REFUSE(call, "a state is missing");
        carries[i].variable = array_carry(arrays, draft.loop.depth, carries[i].first);
    }
    return draft;
}

/* A state that turns out never to change is no variable, and the body is lowered again with its value. */
static void lower_body(LoopDraft *draft) {
    const NodeCall *call = draft->call;
    Arrays *arrays = call->arrays;
    Carry *carries = draft->loop.carries;
    size_t leading = draft->scanned ? 0 : 2, count = leading + draft->states + draft->scanned_count;
    const OnnxModel *graph = graph_of(call, "body", count, leading / 2 + draft->states + draft->collected);
    Array *inputs = NEW(arrays->arena, Array, count);
    bool *fixed = NEW(arrays->arena, bool, draft->loop.count);
    for (bool again = true; again;) {
        /* While the body runs, the condition holds. */
        if (leading) inputs[0] = carries[0].variable, inputs[1] = array_number(arrays, TYPE_TRUTH, 1);
        for (size_t i = 0; i < draft->states; i++)
            inputs[leading + i] =
                fixed[STATES + i] ? carries[STATES + i].first : carries[STATES + i].variable;
        for (size_t i = 0; draft->scanned && i < draft->scanned_count; i++)
            inputs[draft->states + i] = array_take(arrays, draft->scanned[i], 0, carries[0].variable);
        ArrayScope scope = node_inner_scope(call, graph);
        scope.depth = draft->loop.depth;
        call->scope->import->fault = carries[FAULT].variable;
        const Array *outputs = node_lower_graph(call, scope, inputs);
        carries[FAULT].next = call->scope->import->fault;
        carries[CONDITION].next =
            leading && call->inputs[1].id ? as_truth(call, outputs[0]) : array_number(arrays, TYPE_TRUTH, 1);
        draft->results = outputs + leading / 2;
        again = false;
        for (size_t i = 0; i < draft->states; i++) {
            Carry *carry = &carries[STATES + i];
            carry->next = draft->results[i];
            if (!fixed[STATES + i] && carry->next.id == carry->variable.id) fixed[STATES + i] = again = true;
        }
    }
}

/* To collect from a loop that ends by its condition, its turns are first counted. */
static Array finish_loop(LoopDraft *draft) {
    const NodeCall *call = draft->call;
    Arrays *arrays = call->arrays;
    ArrayLoop *loop = &draft->loop;
    if (loop->condition && draft->collected) {
        loop->turns = array_as_size(arrays, array_result(arrays, array_loop(arrays, *loop), 0));
        loop->condition = 0;
    }
    for (size_t i = 0; i < draft->collected; i++) {
        Carry collector = array_collector(arrays, loop, draft->results[draft->states + i]);
        loop->carries[loop->count++] = collector;
    }
    Array made = loop->condition ? array_loop(arrays, *loop) : array_taped_loop(arrays, *loop);
    const Carry *fault = &loop->carries[FAULT];
    call->scope->import->fault =
        fault->next.id == fault->variable.id ? fault->first : array_result(arrays, made, FAULT);
    for (uint32_t i = 0; i < call->node->outputs.count; i++) {
        const Carry *carry = &loop->carries[STATES + i];
        call->outputs[i] =
            carry->next.id == carry->first.id ? carry->first : array_result(arrays, made, STATES + i);
    }
    return call->outputs[0];
}

static Array lower_loop(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    size_t inputs = call->node->inputs.count;
    Array most = call->inputs[0].id ? as_type(call, node_scalar(call, 0), TYPE_INDEX) : call->inputs[0];
    Array first = call->inputs[1].id ? as_truth(call, call->inputs[1]) : array_number(arrays, TYPE_TRUTH, 1);
    LoopDraft draft = begin_loop(call, first, call->inputs + 2, inputs > 2 ? inputs - 2 : 0);
    lower_body(&draft);
    Carry *condition = &draft.loop.carries[CONDITION];
    if (is_known(call, first, true) && is_known(call, condition->next, true)) {
        if (!most.id) NODE_REFUSE(call, "it never ends");
        draft.loop.turns =
            array_as_size(arrays, call->scope->taken.id && array_node(arrays, most)->varies
                                      ? either(call, call->scope->taken, most, like(call, most, 0))
                                      : most);
        return finish_loop(&draft);
    }
    draft.loop.condition = CONDITION;
    /* In a branch that is not taken it might never end. */
    condition->first = both(call, first, call->scope->taken);
    if (most.id) {
        condition->first = both(call, condition->first, meet(call, EXPR_LESS, like(call, most, 0), most));
        condition->next =
            both(call, condition->next, meet(call, EXPR_LESS, draft.loop.carries[0].next, most));
    }
    return finish_loop(&draft);
}

static int64_t listed(const NodeCall *call, const char *name, size_t at) {
    SizeList list = node_sizes(call, SIZE_MAX, name);
    if (list.count && at >= list.count) NODE_REFUSE(call, "its '%s' is too short", name);
    return list.count ? node_fixed(call, list.items[at]) : 0;
}

static Array turned_round(const NodeCall *call, Array x, bool turns) {
    Expr extent = dims_of(call, x).at[0];
    return turns ? array_slice(call->arrays, x, 0, expr_shift(node_exprs(call), extent, -1), extent, -1) : x;
}

static Array lower_scan(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    int64_t count = node_integer(call, "num_scan_inputs", 0);
    if (count < 1 || (size_t)count > call->node->inputs.count)
        NODE_REFUSE(call, "it scans no input, or more than it has");
    size_t states = call->node->inputs.count - (size_t)count;
    LoopDraft draft = begin_loop(call, array_number(arrays, TYPE_TRUTH, 1), call->inputs, states);
    Array *scanned = NEW(arrays->arena, Array, (size_t)count);
    for (size_t i = 0; i < (size_t)count; i++) {
        Array x = call->inputs[states + i];
        x = array_move_axis(arrays, x,
                            node_check_axis(call, listed(call, "scan_input_axes", i), rank_of(call, x)), 0);
        scanned[i] = turned_round(call, x, listed(call, "scan_input_directions", i));
        draft.loop.turns =
            i ? array_unify(arrays, draft.loop.turns, dims_of(call, x).at[0], false) : dims_of(call, x).at[0];
    }
    draft.scanned = scanned;
    draft.scanned_count = (size_t)count;
    lower_body(&draft);
    finish_loop(&draft);
    for (size_t i = 0; i < draft.collected; i++) {
        Array y = turned_round(call, call->outputs[states + i], listed(call, "scan_output_directions", i));
        call->outputs[states + i] = array_move_axis(
            arrays, y, 0, node_check_axis(call, listed(call, "scan_output_axes", i), rank_of(call, y)));
    }
    return call->outputs[0];
}

const ArrayOperator arrays_control_operators[] = {
    {"If", 1, lower_if, 0, 0},
    {"Loop", 0, lower_loop, 0, 0},
    {"Scan", 1, lower_scan, 0, 0},
    {0},
};
