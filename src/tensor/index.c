/* Turning index tensors into addresses. */
#include <math.h>

#include "tensor/tensor.h"

static size_t checked_position(const Lowering *lowering, double index, size_t extent) {
    if (!(index >= -(double)extent && index < (double)extent) || index != floor(index))
        REFUSE(lowering, "the index %g lies outside an axis of extent %zu", index, extent);
    return (size_t)(index < 0 ? index + (double)extent : index);
}

/* An index that depends on the element is checked for every element of the model. */
static Value element_shift(const Lowering *lowering, Value index, size_t extent, size_t stride) {
    Graph *graph = lowering->graph;
    const Node *node = ir_node(graph, index);
    size_t rows = ir_key_rows(graph, node->args[0]);
    double *shifts = NEW(lowering->arena, double, rows);
    for (size_t row = 0; row < rows; row++)
        shifts[row] = (double)(checked_position(lowering, ir_data(graph, node)[row], extent) * stride);
    return ir_lookup(graph, node->args[0], shifts, 1);
}

static void move_along_rows(const Lowering *lowering, Address *address, const Shape *data, Entry index) {
    const Node *node = ir_node(lowering->graph, index.value);
    const char *name = lowering->graph->domains[data->domain].name;
    if (!index.value.id)
        REFUSE(lowering,
               "it picks the fixed row %g of '%s': was their number baked in when the model was exported?",
               index.coefficient, name);
    if (node->target != data->domain || !node->domain || index.coefficient != 1 ||
        data->dims[data->axis] != 1)
        REFUSE(lowering, "it mixes rows of '%s' through an index that is not one of the model's inputs",
               name);
    address->row = index.value;
}

/* Moves an address to position `index` of one axis. */
static void move(const Lowering *lowering, Address *address, const Shape *data, int axis, Entry index) {
    if (shape_grows(data, axis)) {
        move_along_rows(lowering, address, data, index);
        return;
    }
    Graph *graph = lowering->graph;
    size_t extent = data->dims[axis], stride = shape_span(data, axis + 1, data->rank);
    if (!index.value.id) {
        address->offset += checked_position(lowering, index.coefficient, extent) * stride;
        return;
    }
    if (ir_node(graph, index.value)->target)
        shape_refuse_baked(lowering, extent, ir_node(graph, index.value)->target);
    Value shift = map_scalar(lowering, index);
    double number;
    if (ir_is_number(graph, shift, &number)) {
        address->offset += checked_position(lowering, number, extent) * stride;
        return;
    }
    if (ir_node(graph, shift)->op == OP_LOOKUP) {
        shift = element_shift(lowering, shift, extent, stride);
        if (address->shift.id) shift = ir_add(graph, shift, address->shift);
    }
    if (ir_is_number(graph, shift, &number)) {
        address->offset += (size_t)number;
        address->shift = (Value){0};
    } else if (ir_node(graph, shift)->op == OP_LOOKUP) {
        address->shift = shift;
    } else {
        REFUSE(lowering,
               "an index into a fixed axis must be a constant or depend on the element of one atom");
    }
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
    for (size_t i = 0; i < count; i++) move(lowering, &picked[i], data, axis, indices.entries[i]);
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
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < length; axis++)
            move(lowering, &picked[i], data, axis, indices.entries[i * (size_t)length + (size_t)axis]);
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
    for (size_t i = 0; i < shape_size(shape); i++) {
        places.addresses[i].offset = offsets[i];
        move(lowering, &places.addresses[i], data, axis, indices.entries[i]);
    }
    return places;
}
