/* The constants of a plan, in its precision and in the layouts that kernels read. */
#include "compiler/emit/constants.h"

#include <float.h>
#include <math.h>

Constants constants_create(Arena *arena, Target target) {
    return (Constants){.arena = arena, .target = target, .known = {.arena = arena}};
}

size_t constants_reserve(Constants *constants, size_t count) {
    size_t line = PLAN_ALIGNMENT / constants->target.real_size, offset = constants->count;
    constants->count += (count + line - 1) / line * line;
    constants->reals = arena_grow(constants->arena, constants->reals, &constants->capacity, constants->count,
                                  constants->target.real_size);
    return offset;
}

static void put(Constants *constants, size_t at, double number) {
    if (constants->folds && folds_scan(constants->folds, &number, 1))
        folds_bind(constants->arena, constants->bindings, at, number);
    else if (constants->target.real_size == sizeof(double))
        ((double *)constants->reals)[at] = number;
    else
        ((float *)constants->reals)[at] =
            (float)(fabs(number) > FLT_MAX ? copysign(INFINITY, number) : number);
}

void constants_write(Constants *constants, ConstantPlace place, size_t row, const double *numbers,
                     uint32_t width) {
    uint32_t lanes = constants->target.lanes;
    for (uint32_t first = 0; first < width; first += lanes)
        for (uint32_t lane = first; lane < first + lanes && lane < width; lane++)
            put(constants, place.offset + row * place.stride + (size_t)first * place.spread + lane - first,
                numbers[lane]);
}

ConstantPlace constants_find(const Constants *constants, const Node *node) {
    uint32_t key[] = {node->detail, node->width};
    return constants->places.items[intern_find(&constants->known, key, sizeof key)];
}

/* The new nodes of one operation and width are interleaved, so that a pass of the loop reads one stretch. */
static void add_group(Constants *constants, const Graph *graph, const Kernel *kernel, Op op, uint32_t width) {
    Values fresh = {0};
    size_t rows = 1;
    for (size_t i = 0; i < kernel->body.count; i++) {
        const Node *node = ir_node(graph, kernel->body.items[i]);
        uint32_t key[] = {node->detail, node->width};
        if (node->op != op || node->width != width || constants_is_literal(node)) continue;
        if (intern(&constants->known, key, sizeof key) < constants->places.count + fresh.count) continue;
        PUSH(constants->arena, fresh, kernel->body.items[i]);
        if (ir_key_rows(graph, ir_key(graph, node)) > rows) rows = ir_key_rows(graph, ir_key(graph, node));
    }
    uint32_t count = (uint32_t)fresh.count,
             stride = count * (width > 1 ? target_pad(&constants->target, width) : 1);
    size_t offset = constants_reserve(constants, rows * stride);
    for (size_t i = 0; i < count; i++) {
        const Node *node = ir_node(graph, fresh.items[i]);
        ConstantPlace place = {offset + i * (width > 1 ? constants->target.lanes : 1), stride, count};
        for (size_t row = 0; row < ir_key_rows(graph, ir_key(graph, node)); row++)
            constants_write(constants, place, row, ir_data(graph, node) + row * width, width);
        PUSH(constants->arena, constants->places, place);
    }
}

void constants_add_body(Constants *constants, const Graph *graph, const Kernel *kernel) {
    add_group(constants, graph, kernel, OP_LOOKUP, 1);
    add_group(constants, graph, kernel, OP_CONSTANT, 1);
    if (kernel->width == 1) return;
    add_group(constants, graph, kernel, OP_LOOKUP, kernel->width);
    add_group(constants, graph, kernel, OP_CONSTANT, kernel->width);
}

size_t constants_add_weights(Constants *constants, const Graph *graph, const Kernel *product,
                             uint32_t panel) {
    uint32_t *key = NEW(constants->arena, uint32_t, 2 * (size_t)product->siblings + 1);
    for (size_t i = 0; i < product->siblings; i++) {
        key[2 * i] = ir_node(graph, product->roots.items[i].value)->detail;
        key[2 * i + 1] = ir_width(graph, product->roots.items[i].value);
    }
    Linear first = ir_linear_of(graph, product->roots.items[0].value);
    size_t keys = ir_key_rows(graph, first.key), depth = ir_linear_depth(graph, first);
    key[2 * (size_t)product->siblings] = (uint32_t)keys;
    uint32_t known = intern(&constants->known, key, (2 * (size_t)product->siblings + 1) * sizeof *key);
    if (known < constants->places.count) return constants->places.items[known].offset;

    size_t padded = target_pad(&constants->target, product->width),
           full = (size_t)panel * constants->target.lanes;
    size_t offset = constants_reserve(constants, keys * depth * padded);
    for (size_t i = 0, start = 0; i < product->siblings; i++) {
        Linear linear = ir_linear_of(graph, product->roots.items[i].value);
        for (size_t row = 0; row < keys * depth; row++)
            for (size_t column = start; column < start + linear.width; column++) {
                size_t before = column / full * full, span = padded - before < full ? padded - before : full;
                put(constants,
                    offset + (row / depth * padded + before) * depth + row % depth * span + column - before,
                    *linear.matrix++);
            }
        start += linear.width;
    }
    PUSH(constants->arena, constants->places, (ConstantPlace){.offset = offset});
    return offset;
}
