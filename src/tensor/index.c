/* Turning index tensors into addresses. */
#include <math.h>

#include "tensor/elements.h"
#include "tensor/tensor.h"

/* A position on a fixed axis, or a slot within a row. Only the former counts from the end when negative. */
static size_t checked_position(const Lowering *lowering, double index, size_t extent, bool wraps) {
    if (!(index >= (wraps ? -(double)extent : 0) && index < (double)extent) || index != floor(index))
        REFUSE(lowering, "the index %g lies outside %s of extent %zu", index, wraps ? "an axis" : "a row",
               extent);
    return (size_t)(index < 0 ? index + (double)extent : index);
}

/* The move to a position that may depend on elements. It is checked for all elements of the model. */
static Address move_within(const Lowering *lowering, const Shape *data, int axis, Value position) {
    ElementTable table = elements_tabulate(lowering, position);
    if (!table.numbers)
        REFUSE(lowering, "an index into a fixed axis must be a constant or depend on elements alone");
    size_t stride = shape_span(data, axis + 1, data->rank);
    double *shifts = NEW(lowering->arena, double, table.rows), number;
    for (size_t row = 0; row < table.rows; row++)
        shifts[row] = (double)(stride * checked_position(lowering, table.numbers[row], data->dims[axis],
                                                         !shape_grows(data, axis)));
    table.numbers = shifts;
    Value shift = elements_look_up(lowering, table, 1);
    return ir_is_number(lowering->graph, shift, &number) ? (Address){.offset = (size_t)number}
                                                         : (Address){.shift = shift};
}

static Address move_along_rows(const Lowering *lowering, const Shape *data, Entry index) {
    const char *name = lowering->graph->domains[data->domain].name;
    if (!index.value.id)
        REFUSE(lowering,
               "it picks the fixed row %g of '%s': was their number baked in when the model was exported?",
               index.coefficient, name);
    Slotted parts = map_split_index(lowering, index);
    if (!map_is_index(lowering->graph, index) ||
        ir_node(lowering->graph, index.value)->target != data->domain)
        REFUSE(lowering, "it mixes rows of '%s' through an index that is not one of the model's inputs",
               name);
    if (parts.stride != (double)data->dims[data->axis] || data->inner != data->dims[data->axis])
        shape_refuse_mixing(lowering, data);
    Address move = move_within(lowering, data, data->axis, parts.slot);
    move.row = parts.row;
    return move;
}

static Address find_move(const Lowering *lowering, const Shape *data, int axis, Entry index) {
    if (shape_grows(data, axis)) return move_along_rows(lowering, data, index);
    uint32_t target = ir_node(lowering->graph, index.value)->target;
    if (target) shape_refuse_baked(lowering, data->dims[axis], target);
    return move_within(lowering, data, axis, map_scalar(lowering, index));
}

/* Exporters repeat an index over all channels, so each move is worked out once. */
typedef struct {
    const Lowering *lowering;
    const Shape *data;
    Interner seen;
    LIST(Address) moves;
} Mover;

/* Moves an address to position `index` of one axis. */
static void move(Mover *mover, Address *address, int axis, Entry index) {
    const Lowering *lowering = mover->lowering;
    const Shape *data = mover->data;
    if (!index.value.id && !shape_grows(data, axis)) {
        address->offset += checked_position(lowering, index.coefficient, data->dims[axis], true) *
                           shape_span(data, axis + 1, data->rank);
        return;
    }
    Entry key[] = {index, entry_number(axis)};
    uint32_t number = intern(&mover->seen, key, sizeof key);
    if (number >= mover->moves.count)
        PUSH(lowering->arena, mover->moves, find_move(lowering, data, axis, index));
    Address step = mover->moves.items[number];
    address->offset += step.offset;
    if (step.row.id) address->row = step.row;
    if (step.shift.id)
        address->shift = address->shift.id ? ir_add(lowering->graph, address->shift, step.shift) : step.shift;
}

/* Addresses [outer][indices][inner], where `outer` and `inner` are axes of the data that pass through. */
static Addresses spread(const Lowering *lowering, const Shape *data, int first, int end,
                        const Shape *index_shape, const Address *picked) {
    Addresses places = {0};
    shape_add_axes(lowering, &places.shape, data, 0, first);
    shape_add_axes(lowering, &places.shape, index_shape, 0, index_shape->rank);
    shape_add_axes(lowering, &places.shape, data, end, data->rank);
    Address *next = places.addresses = NEW(lowering->arena, Address, shape_size(&places.shape));
    size_t block = shape_span(data, first, data->rank), inner = shape_span(data, end, data->rank);
    for (size_t outer = 0; outer < shape_span(data, 0, first); outer++)
        for (size_t i = 0; i < shape_size(index_shape); i++)
            for (size_t j = 0; j < inner; j++) {
                *next = picked[i];
                next++->offset += outer * block + j;
            }
    return places;
}

Addresses index_along_axis(const Lowering *lowering, const Shape *data, Tensor indices, int axis) {
    size_t count = shape_size(&indices.shape);
    Address *picked = NEW(lowering->arena, Address, count);
    Mover mover = {lowering, data, .seen.arena = lowering->arena};
    for (size_t i = 0; i < count; i++) move(&mover, &picked[i], axis, indices.entries[i]);
    return spread(lowering, data, axis, axis + 1, &indices.shape, picked);
}

Addresses index_tuples(const Lowering *lowering, const Shape *data, Tensor indices) {
    Shape shape = indices.shape;
    if (!shape.rank || shape_grows(&shape, shape.rank - 1) || shape.dims[shape.rank - 1] > (size_t)data->rank)
        REFUSE(lowering, "indices of shape %s do not fit data of shape %s", shape_text(lowering, &shape),
               shape_text(lowering, data));
    int length = (int)shape.dims[--shape.rank];
    size_t count = shape_size(&shape);
    Address *picked = NEW(lowering->arena, Address, count);
    Mover mover = {lowering, data, .seen.arena = lowering->arena};
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < length; axis++)
            move(&mover, &picked[i], axis, indices.entries[i * (size_t)length + (size_t)axis]);
    return spread(lowering, data, 0, length, &shape, picked);
}

Addresses index_elements(const Lowering *lowering, const Shape *data, Tensor indices, int axis) {
    const Shape *shape = &indices.shape;
    bool fits = shape->rank == data->rank;
    for (int other = 0; fits && other < data->rank; other++) {
        if (other == axis) continue;
        bool grows = shape_grows(data, other);
        if (grows != shape_grows(shape, other))
            shape_refuse_baked(lowering, (grows ? shape : data)->dims[other], (grows ? data : shape)->domain);
        fits = grows ? shape->domain == data->domain && shape->dims[other] == data->dims[other] &&
                           shape->inner == data->inner
                     : shape->dims[other] <= data->dims[other];
    }
    if (!fits)
        REFUSE(lowering, "indices of shape %s do not fit data of shape %s", shape_text(lowering, shape),
               shape_text(lowering, data));
    ptrdiff_t strides[TENSOR_RANK_LIMIT];
    shape_strides(data, strides);
    strides[axis] = 0;
    const size_t *offsets = shape_offsets(lowering, shape, strides);
    Addresses places = {*shape, NEW(lowering->arena, Address, shape_size(shape))};
    Mover mover = {lowering, data, .seen.arena = lowering->arena};
    for (size_t i = 0; i < shape_size(shape); i++) {
        places.addresses[i].offset = offsets[i];
        move(&mover, &places.addresses[i], axis, indices.entries[i]);
    }
    return places;
}
