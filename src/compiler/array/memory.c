/* The buffers of an array program: its constants, its inputs, and the slots that all others share. */
#include "base/block.h"
#include "compiler/array/kernels.h"

static size_t entry_bytes(const ArrayDraft *draft, gradyn_type type) {
    gradyn_type storage = array_storage(type);
    return storage == TYPE_REAL    ? draft->target.real_size
           : storage == TYPE_INDEX ? sizeof(int64_t)
                                   : sizeof(int32_t);
}

static uint32_t add_buffer(ArrayDraft *draft, BufferSpace space, uint64_t place, gradyn_type type,
                           Expr entries) {
    Exprs *exprs = draft->arrays->exprs;
    Expr bytes = expr_mul(exprs, entries, expr_integer(exprs, (int64_t)entry_bytes(draft, type)));
    DraftBuffer buffer = {
        {space, sizes_add(&draft->sizes, bytes), place}, type, bytes, draft->steps.count, draft->steps.count};
    PUSH(draft->arena, draft->buffers, buffer);
    return (uint32_t)draft->buffers.count - 1;
}

uint32_t memory_new(ArrayDraft *draft, Array like) {
    const ArrayNode *node = array_node(draft->arrays, like);
    return add_buffer(draft, SPACE_HEAP, 0, node->type, dims_size(draft->arrays, &node->dims));
}

static size_t panel_width(const ArrayDraft *draft) { return (size_t)2 * draft->target.lanes; }

static size_t part_entries(const ArrayDraft *draft, const ConstantPart *part) {
    return (size_t)part->depth * size_round_up((size_t)part->width, part->is_packed ? panel_width(draft) : 1);
}

uint32_t memory_for_constant(ArrayDraft *draft, ConstantPart part) {
    uint32_t number = intern(&draft->parts, &part, sizeof part);
    if (number < draft->part_buffers.count) return draft->part_buffers.items[number];
    gradyn_type type = array_type(draft->arrays, part.array);
    size_t entries = part_entries(draft, &part);
    uint32_t buffer = add_buffer(draft, SPACE_CONSTANTS, draft->constant_bytes, type,
                                 expr_integer(draft->arrays->exprs, (int64_t)entries));
    draft->constant_bytes += size_round_up(entries * entry_bytes(draft, type), BLOCK_ALIGNMENT);
    PUSH(draft->arena, draft->part_buffers, buffer);
    return buffer;
}

uint32_t memory_of(ArrayDraft *draft, Array a) {
    const ArrayNode *node = array_node(draft->arrays, a);
    if (draft->buffer_of[a.id]) return draft->buffer_of[a.id];
    Expr size = dims_size(draft->arrays, &node->dims);
    int64_t entries;
    switch (node->kind) {
    case ARRAY_INPUT:
        return draft->buffer_of[a.id] = add_buffer(draft, SPACE_INPUTS, node->detail, node->type, size);
    case ARRAY_UNSET: return memory_new(draft, a);
    case ARRAY_CONSTANT:
        expr_is_integer(draft->arrays->exprs, size, &entries);
        return memory_for_constant(draft, (ConstantPart){a, .depth = 1, .width = entries, .width_stride = 1});
    default: trap_raise(draft->arrays->trap, GRADYN_INTERNAL_ERROR, "an array is read before it is stored");
    }
}

uint32_t memory_touch(ArrayDraft *draft, uint32_t buffer) {
    draft->buffers.items[buffer].last = draft->steps.count;
    return buffer;
}

void memory_close_loop(ArrayDraft *draft, size_t open) {
    for (DraftBuffer *buffer = draft->buffers.items; buffer < draft->buffers.items + draft->buffers.count;
         buffer++)
        if (buffer->first <= open && buffer->last >= open) buffer->last = draft->steps.count;
}

/* A slot is as large as its largest buffer, so a buffer takes one that suits its size, and of those the one
 * that was used last, which is likeliest to be in a cache. */
ArrayBuffer *memory_finish(ArrayDraft *draft) {
    const Exprs *exprs = draft->arrays->exprs;
    ArrayBuffer *buffers = NEW(draft->arena, ArrayBuffer, draft->buffers.count);
    LIST(DraftBuffer) slots = {0};
    for (size_t i = 0; i < draft->buffers.count; i++) {
        const DraftBuffer *own = &draft->buffers.items[i];
        buffers[i] = own->buffer;
        if (own->buffer.space != SPACE_HEAP) continue;
        size_t best = slots.count, best_score = 0;
        for (size_t slot = 0; slot < slots.count; slot++) {
            const DraftBuffer *tenant = &slots.items[slot];
            if (tenant->last >= own->first ||
                expr_degree(exprs, tenant->bytes) != expr_degree(exprs, own->bytes))
                continue;
            size_t score = 1 + tenant->last + expr_same(tenant->bytes, own->bytes) * draft->steps.count;
            if (score > best_score) best = slot, best_score = score;
        }
        if (best == slots.count) PUSH(draft->arena, slots, *own);
        slots.items[best] = *own;
        buffers[i].place = best;
        trap_poll(draft->arrays->trap);
    }
    return buffers;
}

static void put_entry(const ArrayDraft *draft, void *entries, gradyn_type storage, size_t at, double number) {
    if (storage == TYPE_INDEX)
        ((int64_t *)entries)[at] = number >= 0x1p63    ? INT64_MAX
                                   : number <= -0x1p63 ? INT64_MIN
                                                       : (int64_t)number;
    else if (storage != TYPE_REAL)
        ((int32_t *)entries)[at] = (int32_t)number;
    else if (draft->target.real_size == sizeof(float))
        ((float *)entries)[at] = (float)number;
    else
        ((double *)entries)[at] = number;
}

const void *memory_constants(const ArrayDraft *draft) {
    char *bytes = NEW(draft->arena, char, draft->constant_bytes);
    for (size_t i = 0; i < draft->part_buffers.count; i++) {
        const ConstantPart *part = draft->parts.keys.items[i].bytes;
        const ArrayNode *node = array_node(draft->arrays, part->array);
        void *entries = bytes + draft->buffers.items[draft->part_buffers.items[i]].buffer.place;
        int64_t panel = part->is_packed ? (int64_t)panel_width(draft) : part->width;
        for (int64_t first = 0; first < part->width; first += panel)
            for (int64_t row = 0; row < part->depth; row++)
                for (int64_t column = first; column < first + panel && column < part->width; column++)
                    put_entry(
                        draft, entries, array_storage(node->type),
                        (size_t)(first * part->depth + row * panel + column - first),
                        node->numbers[part->offset + row * part->depth_stride + column * part->width_stride]);
    }
    return bytes;
}
