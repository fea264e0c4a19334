/* StableHLO's slices, gathers and scatters. A read outside an axis is moved inside it, and a write there is
 * dropped. */
#include "compiler/front/stablehlo/translate.h"

/* A window of a tensor, or one for each position of a batch. Extents and starts are integers of 64 bits. */
typedef struct {
    const HloValue *tensor;
    int batch_rank;
    OnnxName batch[HLO_RANK];  /* Its extents. */
    OnnxName starts[HLO_RANK]; /* With the batch's shape, or one that broadcasts to it. NULL for 0. */
    OnnxName sizes[HLO_RANK];
    uint32_t collapsed; /* The axes of size 1 that the result lacks, as bits. */
    uint32_t unsure;    /* Those whose starts may lie outside. */
} HloWindow;

static bool is_whole(const HloCall *call, const HloWindow *window, int axis) {
    return window->tensor->type.dims[axis] >= 0 && window->sizes[axis] &&
           !strcmp(window->sizes[axis], onnx_extent(call, window->tensor, axis));
}

static OnnxName last_start(const HloCall *call, const HloWindow *window, int axis) {
    return ONNX(call, "Sub", onnx_extent(call, window->tensor, axis), window->sizes[axis]);
}

static void move_inside(const HloCall *call, HloWindow *window) {
    for (int axis = 0; axis < window->tensor->type.rank; axis++)
        if (window->unsure >> axis & 1)
            window->starts[axis] =
                ONNX(call, "Min", ONNX(call, "Max", window->starts[axis], onnx_index(call, 0)),
                     last_start(call, window, axis));
}

static void set_start(const HloCall *call, HloWindow *window, int axis, OnnxName start) {
    if (!window->batch_rank && !strcmp(start, onnx_index(call, 0))) return;
    window->starts[axis] = start;
    window->unsure |= 1U << axis;
}

/* Indices for GatherND or ScatterND: [batch, window, axis]. The last axes are left out where the window takes
 * them whole. */
static OnnxName index_tuples(const HloCall *call, const HloWindow *window) {
    int count = window->tensor->type.rank, rank = window->batch_rank;
    while (count > 1 && !window->starts[count - 1] && !(window->collapsed >> (count - 1) & 1) &&
           is_whole(call, window, count - 1))
        count--;
    OnnxName extents[2 * HLO_RANK], columns[HLO_RANK];
    memcpy((void *)extents, (const void *)window->batch, (size_t)rank * sizeof *extents);
    for (int axis = 0; axis < count; axis++)
        if (!(window->collapsed >> axis & 1)) extents[rank++] = window->sizes[axis];
    if (rank >= HLO_RANK) HLO_REFUSE(call->arena, "its indices would have more than %d axes", HLO_RANK);
    uint32_t all = (1U << rank) - 1, batch = (1U << window->batch_rank) - 1;
    for (int axis = 0, place = window->batch_rank; axis < count; axis++) {
        OnnxName column =
            window->starts[axis] ? onnx_unsqueeze(call, window->starts[axis], all & ~batch) : NULL;
        if (!(window->collapsed >> axis & 1)) {
            OnnxName offsets =
                onnx_unsqueeze(call, onnx_range(call, window->sizes[axis]), all & ~(1U << place++));
            column = column ? ONNX(call, "Add", column, offsets) : offsets;
        }
        column = ONNX(call, "Expand", column ? column : onnx_index(call, 0), onnx_stack(call, extents, rank));
        columns[axis] = onnx_unsqueeze(call, column, 1U << rank);
    }
    return onnx_node(call, ONNX_SET(call, "axis", rank), "Concat", columns, (size_t)count);
}

/* [batch, window]. One window whose place follows from sizes is a plain slice. */
static OnnxName read_window(const HloCall *call, HloWindow window, bool is_data) {
    const HloValue *tensor = window.tensor;
    move_inside(call, &window);
    if (!tensor->type.rank)
        return window.batch_rank
                   ? ONNX(call, "Expand", tensor->name, onnx_stack(call, window.batch, window.batch_rank))
                   : tensor->name;
    if (is_data || window.batch_rank)
        return ONNX(call, "GatherND", tensor->name, index_tuples(call, &window));
    OnnxName name = tensor->name;
    HloList collapsed = {0};
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        if (window.collapsed >> axis & 1) collapsed.at[collapsed.count++] = axis;
        if (is_whole(call, &window, axis)) continue;
        OnnxName start = window.starts[axis] ? window.starts[axis] : onnx_index(call, 0),
                 end =
                     window.starts[axis] ? ONNX(call, "Add", start, window.sizes[axis]) : window.sizes[axis];
        name = ONNX(call, "Slice", name, onnx_stack(call, &start, 1), onnx_stack(call, &end, 1),
                    onnx_list(call, (HloList){1, {axis}}));
    }
    return collapsed.count ? ONNX(call, "Squeeze", name, onnx_list(call, collapsed)) : name;
}

/* Such as [0:4, 1:9:2]. */
static OnnxName translate_slice(const HloCall *call) {
    Bytes text = call->statement->rest;
    HloList lists[4] = {0};
    const char *at = text.bytes, *end = at + text.size;
    while (at < end && *at == ' ') at++;
    for (int axis = 0; axis < call->operands->type.rank; axis++) {
        int64_t parts[] = {0, 0, 1, axis};
        for (int part = 0; part < 2 || (part == 2 && at < end && *at == ':'); part++) {
            Bytes rest = {at + 1, at < end ? (size_t)(end - at - 1) : 0};
            HloList number = at < end && *at == (part   ? ':'
                                                 : axis ? ','
                                                        : '[')
                                 ? hlo_read_list(call->arena, &rest)
                                 : (HloList){0};
            if (number.count != 1 || number.at[0] < 0) HLO_REFUSE(call->arena, "its ranges cannot be read");
            parts[part] = number.at[0];
            at = rest.bytes;
        }
        if (!parts[0] && parts[1] == call->operands->type.dims[axis] && parts[2] == 1) continue;
        for (int i = 0; i < 4; i++) lists[i].at[lists[i].count++] = parts[i];
    }
    if (!lists->count) return call->operands->name;
    return ONNX(call, "Slice", call->operands->name, onnx_list(call, lists[0]), onnx_list(call, lists[1]),
                onnx_list(call, lists[3]), onnx_list(call, lists[2]));
}

/* Its starts are scalar operands, from number `first` on. Returns whether any is data. */
static bool take_starts(const HloCall *call, HloWindow *window, size_t first) {
    bool is_data = false;
    if (call->operand_count != first + (size_t)window->tensor->type.rank)
        HLO_REFUSE(call->arena, "it needs a start for each axis");
    for (int axis = 0; axis < window->tensor->type.rank; axis++) {
        const HloValue *start = &call->operands[first + (size_t)axis];
        if ((start->is_number && start->number == 0) || is_whole(call, window, axis)) continue;
        set_start(call, window, axis, onnx_cast(call, start, ONNX_INT64));
        is_data |= start->is_data;
    }
    return is_data;
}

static OnnxName translate_dynamic_slice(const HloCall *call) {
    HloWindow window = {.tensor = call->operands};
    HloList sizes = hlo_list_of(call, "sizes", window.tensor->type.rank, 0);
    for (int axis = 0; axis < window.tensor->type.rank; axis++)
        window.sizes[axis] = onnx_index(call, sizes.at[axis]);
    bool is_data = take_starts(call, &window, 1);
    return read_window(call, window, is_data);
}

static OnnxName translate_real_dynamic_slice(const HloCall *call) {
    const HloValue *start = &call->operands[1], *limit = &call->operands[2];
    HloWindow window = {.tensor = call->operands};
    HloList steps = hlo_known_list(call, 3, window.tensor->type.rank), axes = steps;
    bool is_plain = true;
    for (int axis = 0; axis < steps.count; axis++) {
        axes.at[axis] = axis;
        is_plain &= steps.at[axis] == 1;
    }
    if (!is_plain)
        return ONNX(call, "Slice", window.tensor->name, onnx_cast(call, start, ONNX_INT64),
                    onnx_cast(call, limit, ONNX_INT64), onnx_list(call, axes), onnx_list(call, steps));
    HloValue sizes = {ONNX(call, "Sub", limit->name, start->name), .type = start->type};
    for (int axis = 0; axis < steps.count; axis++) {
        int64_t fixed = call->results->type.rank == steps.count ? call->results->type.dims[axis] : -1;
        window.sizes[axis] = fixed >= 0 ? onnx_index(call, fixed) : onnx_entry(call, &sizes, axis);
        if (!is_whole(call, &window, axis)) set_start(call, &window, axis, onnx_entry(call, start, axis));
    }
    return read_window(call, window, start->is_data);
}

static OnnxName translate_update_slice(const HloCall *call) {
    const HloValue *update = &call->operands[1];
    HloWindow window = {.tensor = call->operands};
    if (update->type.rank != window.tensor->type.rank) HLO_REFUSE(call->arena, "its operands differ in rank");
    for (int axis = 0; axis < update->type.rank; axis++) window.sizes[axis] = onnx_extent(call, update, axis);
    take_starts(call, &window, 2);
    move_inside(call, &window);
    return update->type.rank
               ? ONNX(call, "ScatterND", window.tensor->name, index_tuples(call, &window), update->name)
               : update->name;
}

/* What a gather and a scatter call their axes. */
typedef struct {
    const char *window, *collapsed, *tensor_batch, *index_batch, *map;
} AxisKeys;

static const AxisKeys gather_keys = {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                     "start_indices_batching_dims", "start_index_map"};
static const AxisKeys scatter_keys = {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                                      "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};

/* All but the sizes of the axes that are not collapsed. */
static HloWindow indexed_window(const HloCall *call, const AxisKeys *keys) {
    const HloValue *indices = &call->operands[1];
    HloWindow window = {.tensor = call->operands};
    int rank = window.tensor->type.rank, vector = (int)hlo_list_of(call, "index_vector_dim", 1, 0).at[0];
    uint32_t batched;
    HloList map = hlo_axes(call, keys->map, rank, NULL),
            own_batch = hlo_axes(call, keys->tensor_batch, rank, &batched);
    HloList index_batch = hlo_axes(call, keys->index_batch, indices->type.rank, NULL);
    hlo_axes(call, keys->collapsed, rank, &window.collapsed);
    window.collapsed |= batched;
    if (vector < 0 || vector > indices->type.rank || index_batch.count != own_batch.count ||
        map.count != (vector < indices->type.rank ? indices->type.dims[vector] : 1))
        HLO_REFUSE(call->arena, "its indices do not fit its axes");
    for (int axis = 0; axis < indices->type.rank; axis++)
        if (axis != vector) window.batch[window.batch_rank++] = onnx_extent(call, indices, axis);
    for (int i = 0; i < map.count; i++) {
        OnnxName start = onnx_cast(call, indices, ONNX_INT64);
        if (vector < indices->type.rank)
            start = window.batch_rank ? ONNX_WITH(call, ONNX_SET(call, "axis", vector), "Gather", start,
                                                  onnx_index(call, i))
                                      : onnx_entry(call, indices, i);
        set_start(call, &window, (int)map.at[i], start);
    }
    for (int i = 0; i < own_batch.count; i++) {
        int place = (int)index_batch.at[i] - (index_batch.at[i] > vector);
        if (index_batch.at[i] == vector) HLO_REFUSE(call->arena, "its indices do not fit its axes");
        window.starts[own_batch.at[i]] = onnx_unsqueeze(call, onnx_range(call, window.batch[place]),
                                                        ((1U << window.batch_rank) - 1) & ~(1U << place));
    }
    for (int axis = 0; axis < rank; axis++) window.sizes[axis] = onnx_index(call, 1);
    return window;
}

/* For a gather's result or a scatter's updates: which axis each of [batch, window] is. */
static HloList batch_first(const HloCall *call, const HloWindow *window, const AxisKeys *keys, int rank) {
    uint32_t in_window;
    HloList own = hlo_axes(call, keys->window, rank, &in_window), order = {0};
    if (own.count != window->tensor->type.rank - __builtin_popcount(window->collapsed) ||
        rank != own.count + window->batch_rank)
        HLO_REFUSE(call->arena, "its window does not fit its axes");
    for (uint32_t part = 0; part < 2; part++)
        for (int axis = 0; axis < rank; axis++)
            if ((in_window >> axis & 1) == part) order.at[order.count++] = axis;
    return order;
}

static OnnxName translate_gather(const HloCall *call) {
    HloWindow window = indexed_window(call, &gather_keys);
    HloList order = batch_first(call, &window, &gather_keys, call->results->type.rank), back = order;
    HloList sizes = hlo_list_of(call, "slice_sizes", window.tensor->type.rank, 0);
    for (int axis = 0; axis < sizes.count; axis++)
        if (!(window.collapsed >> axis & 1))
            window.sizes[axis] = call->operand_count > 2 ? onnx_entry(call, &call->operands[2], axis)
                                                         : onnx_index(call, sizes.at[axis]);
    for (int i = 0; i < order.count; i++) back.at[order.at[i]] = i;
    return onnx_transpose(call, read_window(call, window, call->operands[1].is_data), back);
}

/* Whether each window lies inside, with the batch's shape. */
static OnnxName lies_inside(const HloCall *call, const HloWindow *window) {
    OnnxName inside = NULL;
    for (int axis = 0; axis < window->tensor->type.rank; axis++) {
        if (!(window->unsure >> axis & 1)) continue;
        OnnxName start = window->starts[axis];
        OnnxName own = ONNX(call, "And", ONNX(call, "GreaterOrEqual", start, onnx_index(call, 0)),
                            ONNX(call, "LessOrEqual", start, last_start(call, window, axis)));
        inside = inside ? ONNX(call, "And", inside, own) : own;
    }
    return inside;
}

/* The assignments that lie outside go to spare positions at the end of one axis. */
static OnnxName assign_or_drop(const HloCall *call, HloWindow window, OnnxName inside, OnnxName updates) {
    int axis = __builtin_ctz(window.unsure);
    OnnxName extent = onnx_extent(call, window.tensor, axis), axes = onnx_list(call, (HloList){1, {axis}}),
             amounts[] = {onnx_index(call, 0), window.sizes[axis]};
    OnnxName roomy = ONNX(call, "Pad", window.tensor->name, onnx_stack(call, amounts, 2), "", axes);
    window.starts[axis] = ONNX(call, "Where", inside, window.starts[axis], extent);
    return ONNX(call, "Slice", ONNX(call, "ScatterND", roomy, index_tuples(call, &window), updates),
                onnx_stack(call, amounts, 1), onnx_stack(call, &extent, 1), axes);
}

static OnnxName translate_scatter(const HloCall *call) {
    static const char *const reductions[][2] = {{"", "none"},        {"add", "add"},     {"subtract", "add"},
                                                {"multiply", "mul"}, {"maximum", "max"}, {"minimum", "min"},
                                                {"or", "max"},       {"and", "min"}};
    const HloValue *given = &call->operands[2];
    if (call->operand_count != 3 || !call->statement->regions.count || !call->operands->type.rank)
        HLO_REFUSE(call->arena, "it must scatter into one tensor that has an axis");
    const char *combiner = hlo_combiner(call, call->statement->regions.items), *reduction = NULL;
    for (size_t i = 0; i < COUNT_OF(reductions) - (given->type.element == ONNX_BOOL ? 0 : 2); i++)
        if (!strcmp(combiner, reductions[i][0])) reduction = reductions[i][1];
    if (!reduction) HLO_REFUSE(call->arena, "a scatter by %s is not supported", combiner);
    HloWindow window = indexed_window(call, &scatter_keys);
    HloList order = batch_first(call, &window, &scatter_keys, given->type.rank);
    for (int axis = 0, next = window.batch_rank; axis < window.tensor->type.rank; axis++)
        if (!(window.collapsed >> axis & 1))
            window.sizes[axis] = onnx_extent(call, given, (int)order.at[next++]);
    OnnxName updates =
                 onnx_transpose(call, *combiner == 's' ? ONNX(call, "Neg", given->name) : given->name, order),
             inside = lies_inside(call, &window);
    move_inside(call, &window);
    if (inside && !*combiner && window.batch_rank) return assign_or_drop(call, window, inside, updates);
    OnnxName tuples = index_tuples(call, &window);
    if (inside) {
        OnnxName idle =
            *combiner ? onnx_number(call, given->type.element, hlo_neutral(combiner, given->type.element))
                      : ONNX(call, "GatherND", window.tensor->name, tuples);
        updates =
            ONNX(call, "Where", onnx_unsqueeze(call, inside, (1U << order.count) - (1U << window.batch_rank)),
                 updates, idle);
    }
    return ONNX_WITH(call, onnx_with_text(onnx_no_attributes(call), "reduction", reduction), "ScatterND",
                     window.tensor->name, tuples, updates);
}

const HloOperation hlo_index_operations[] = {
    {"dynamic_gather", 3, translate_gather, NULL},
    {"dynamic_slice", 1, translate_dynamic_slice, NULL},
    {"dynamic_update_slice", 2, translate_update_slice, NULL},
    {"gather", 2, translate_gather, NULL},
    {"real_dynamic_slice", 4, translate_real_dynamic_slice, NULL},
    {"scatter", 3, translate_scatter, NULL},
    {"slice", 1, translate_slice, NULL},
    {0},
};
