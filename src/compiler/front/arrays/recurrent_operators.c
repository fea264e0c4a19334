/* ONNX's recurrent layers, as loops over the positions of a sequence. */
#include "compiler/front/arrays/node.h"

enum { INPUT, WEIGHTS, RECURRENCES, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };

typedef struct RecurrentCell RecurrentCell;

typedef struct {
    int gates, states, activations;
    const char *defaults[3];
    void (*advance)(const RecurrentCell *cell, Array *states);
} CellKind;

/* One direction of a layer, within a turn. */
struct RecurrentCell {
    const NodeCall *call;
    const CellKind *kind;
    int direction;
    Expr hidden;
    Array fed;               /* [batch, gates * hidden]: the input's part, with its bias. */
    Array recurrences, bias; /* [hidden, gates * hidden], and the bias that goes with them. */
};

static Array own_part(const RecurrentCell *cell, size_t input) {
    Arrays *arrays = cell->call->arrays;
    return array_take(arrays, cell->call->inputs[input], 0,
                      array_number(arrays, TYPE_INDEX, cell->direction));
}

/* So many gates of the last axis, from the given one on. */
static Array gates(const RecurrentCell *cell, Array all, int first, int count) {
    const NodeCall *call = cell->call;
    return array_slice(call->arrays, all, rank_of(call, all) - 1,
                       sizes_meet(call, EXPR_MUL, cell->hidden, size_of(call, first)),
                       sizes_meet(call, EXPR_MUL, cell->hidden, size_of(call, count)), 1);
}

static Array recur(const RecurrentCell *cell, Array hidden, int first, int count) {
    return plus(cell->call, node_matmul(cell->call, hidden, gates(cell, cell->recurrences, first, count)),
                gates(cell, cell->bias, first, count));
}

static Array activate(const RecurrentCell *cell, int number, Array x, bool clips) {
    const NodeCall *call = cell->call;
    const OnnxAttribute *given = node_attribute(call, "activations");
    size_t at = (size_t)cell->direction * (size_t)cell->kind->activations + (size_t)number;
    const char *fallback = cell->kind->defaults[number];
    Bytes name =
        given && at < given->texts.count ? given->texts.items[at] : (Bytes){fallback, strlen(fallback)};
    double limit = node_number(call, "clip", INFINITY);
    if (clips && limit < INFINITY) x = with(call, EXPR_MIN, with(call, EXPR_MAX, x, -limit), limit);
    if (bytes_equal(name, "Relu")) return with(call, EXPR_MAX, x, 0);
    if (bytes_equal(name, "Tanh")) return of(call, EXPR_TANH, x);
    if (!bytes_equal(name, "Sigmoid"))
        NODE_REFUSE(call, "the activation %.*s is not supported in a recurrent layer", BYTES_TEXT(name));
    return of(call, EXPR_SIGMOID, x);
}

static void advance_plain(const RecurrentCell *cell, Array *states) {
    states[0] = activate(cell, 0, plus(cell->call, cell->fed, recur(cell, states[0], 0, 1)), true);
}

/* The gates are update, reset and candidate. */
static void advance_gru(const RecurrentCell *cell, Array *states) {
    const NodeCall *call = cell->call;
    bool resets_last = node_integer(call, "linear_before_reset", 0);
    Array recurred = recur(cell, states[0], 0, resets_last ? 3 : 2);
    Array update =
        activate(cell, 0, plus(call, gates(cell, cell->fed, 0, 1), gates(cell, recurred, 0, 1)), true);
    Array reset =
        activate(cell, 0, plus(call, gates(cell, cell->fed, 1, 1), gates(cell, recurred, 1, 1)), true);
    Array recalled = resets_last ? times(call, reset, gates(cell, recurred, 2, 1))
                                 : recur(cell, times(call, reset, states[0]), 2, 1);
    Array candidate = activate(cell, 1, plus(call, gates(cell, cell->fed, 2, 1), recalled), true);
    states[0] = plus(call, candidate, times(call, update, meet(call, EXPR_SUB, states[0], candidate)));
}

static Array lstm_gate(const RecurrentCell *cell, Array sums, int gate, Array memory) {
    const NodeCall *call = cell->call;
    Array sum = gates(cell, sums, gate, 1);
    if (call->inputs[PEEPHOLES].id)
        sum = plus(call, sum, times(call, gates(cell, own_part(cell, PEEPHOLES), gate, 1), memory));
    return activate(cell, 0, sum, true);
}

/* The gates are input, output, forget and candidate. */
static void advance_lstm(const RecurrentCell *cell, Array *states) {
    const NodeCall *call = cell->call;
    Array sums = plus(call, cell->fed, recur(cell, states[0], 0, 4)),
          input = lstm_gate(cell, sums, 0, states[1]);
    Array kept = node_integer(call, "input_forget", 0) ? meet(call, EXPR_SUB, like(call, input, 1), input)
                                                       : lstm_gate(cell, sums, 2, states[1]);
    states[1] = plus(call, times(call, kept, states[1]),
                     times(call, input, activate(cell, 1, gates(cell, sums, 3, 1), true)));
    states[0] = times(call, lstm_gate(cell, sums, 1, states[1]), activate(cell, 2, states[1], false));
}

/* With `layout` the batch comes first in the node's tensors. */
static Array batch_second(const NodeCall *call, Array x) {
    return node_integer(call, "layout", 0) ? array_move_axis(call->arrays, x, 0, 1) : x;
}

/* Gives the hidden state of every position, and then the last states. */
static void run_direction(RecurrentCell cell, bool backwards, Array *results) {
    const NodeCall *call = cell.call;
    Arrays *arrays = call->arrays;
    Array x = batch_second(call, call->inputs[INPUT]),
          fed = node_matmul(call, x, node_flip(call, own_part(&cell, WEIGHTS)));
    int count = cell.kind->gates, states = cell.kind->states;
    Dims dims = dims_of(call, fed), state = {2, {dims.at[1], cell.hidden}};
    cell.recurrences = node_flip(call, own_part(&cell, RECURRENCES));
    cell.bias = call->inputs[BIASES].id ? gates(&cell, own_part(&cell, BIASES), count, count)
                                        : array_fill(arrays, TYPE_REAL, (Dims){1, {dims.at[2]}}, 0);
    if (call->inputs[BIASES].id) fed = plus(call, fed, gates(&cell, own_part(&cell, BIASES), 0, count));
    Carry carries[4] = {array_counter(arrays, call->scope->depth + 1)};
    ArrayLoop loop = {call->scope->depth + 1, dims.at[0], .count = (uint32_t)states + 2, .carries = carries};
    Expr last = expr_shift(arrays->exprs, loop.turns, -1);
    Array position = backwards
                         ? array_with_size(arrays, EXPR_ADD, of(call, EXPR_NEG, carries[0].variable), last)
                         : carries[0].variable,
          next[2] = {0};
    for (int i = 0; i < states; i++) {
        Array given = call->inputs[FIRST_HIDDEN + i];
        given = given.id
                    ? array_take(arrays, batch_second(call, given), 0, like(call, position, cell.direction))
                    : like(call, fed, 0);
        carries[1 + i].first = array_broadcast(arrays, given, state);
        next[i] = carries[1 + i].variable = array_carry(arrays, loop.depth, carries[1 + i].first);
    }
    cell.fed = array_take(arrays, fed, 0, position);
    cell.kind->advance(&cell, next);
    /* Past its length a sequence keeps its states, and gives zeros. */
    Array inside = array_number(arrays, TYPE_TRUTH, 1);
    if (call->inputs[LENGTHS].id)
        inside = meet(call, EXPR_LESS, position,
                      array_spread(arrays, as_type(call, call->inputs[LENGTHS], TYPE_INDEX), state, 2));
    for (int i = 0; i < states; i++)
        carries[1 + i].next = either(call, inside, next[i], carries[1 + i].variable);
    carries[1 + states] = array_collector(arrays, &loop, either(call, inside, next[0], like(call, fed, 0)));
    Array made = array_taped_loop(arrays, loop), all = array_result(arrays, made, 1 + (uint32_t)states);
    results[0] =
        array_unsqueeze(arrays, backwards ? array_slice(arrays, all, 0, last, loop.turns, -1) : all, 2);
    for (int i = 0; i < states; i++)
        results[1 + i] = array_unsqueeze(arrays, array_result(arrays, made, 1 + (uint32_t)i), 1);
}

/* Every input but the sequence and its lengths must have the shape that the others imply, since parts of it
 * are read without a check. */
static Expr check_shapes(const NodeCall *call, const CellKind *kind, int directions) {
    static const int ranks[] = {3, 3, 3, 2, 1, 3, 3, 2};
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        if (call->inputs[i].id && (rank_of(call, call->inputs[i]) != ranks[i] ||
                                   (type_of(call, call->inputs[i]) == TYPE_REAL) == (i == LENGTHS)))
            NODE_REFUSE(call, "input %zu has the wrong type, or not %d axes", i, ranks[i]);
    Expr hidden = dims_of(call, call->inputs[RECURRENCES]).at[2];
    const int multiples[] = {
        [WEIGHTS] = kind->gates, [RECURRENCES] = kind->gates, [BIASES] = 2 * kind->gates, [PEEPHOLES] = 3};
    for (size_t i = WEIGHTS; i < COUNT_OF(ranks); i++) {
        if (!call->inputs[i].id || i == LENGTHS) continue;
        Dims dims = dims_of(call, multiples[i] ? call->inputs[i] : batch_second(call, call->inputs[i]));
        array_unify(call->arrays, dims.at[0], size_of(call, directions), false);
        if (multiples[i])
            array_unify(call->arrays, dims.at[1],
                        sizes_meet(call, EXPR_MUL, hidden, size_of(call, multiples[i])), false);
    }
    return hidden;
}

static Array lower_layer(const NodeCall *call, const CellKind *kind) {
    bool is_double = node_text_is(call, "direction", "bidirectional"),
         is_reversed = node_text_is(call, "direction", "reverse");
    if (!is_double && !is_reversed && !node_text_is(call, "direction", "forward") &&
        !node_text_is(call, "direction", ""))
        NODE_REFUSE(call, "its direction is not known");
    Expr hidden = check_shapes(call, kind, 1 + is_double);
    Array results[2][3] = {0};
    for (int direction = 0; direction <= is_double; direction++)
        run_direction((RecurrentCell){call, kind, direction, .hidden = hidden}, is_reversed || direction,
                      results[direction]);
    for (int i = 0; i <= kind->states; i++) {
        Array joined =
            array_concat(call->arrays, (Array[]){results[0][i], results[1][i]}, 1 + (size_t)is_double, !i);
        call->outputs[i] =
            node_integer(call, "layout", 0) ? array_move_axis(call->arrays, joined, i ? 1 : 2, 0) : joined;
    }
    return call->outputs[0];
}

static Array lower_rnn(const NodeCall *call) {
    return lower_layer(call, &(CellKind){1, 1, 1, {"Tanh"}, advance_plain});
}
static Array lower_gru(const NodeCall *call) {
    return lower_layer(call, &(CellKind){3, 1, 2, {"Sigmoid", "Tanh"}, advance_gru});
}
static Array lower_lstm(const NodeCall *call) {
    return lower_layer(call, &(CellKind){4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, advance_lstm});
}

const ArrayOperator arrays_recurrent_operators[] = {
    {"GRU", 3, lower_gru, 0, 0},
    {"LSTM", 3, lower_lstm, 0, 0},
    {"RNN", 3, lower_rnn, 0, 0},
    {0},
};
