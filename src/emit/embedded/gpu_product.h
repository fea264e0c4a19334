/* Dense products on a GPU, in full precision. The weights are [key][panel][depth][TEAM].
 *
 * An item is one member's row. A description is these words, then [member][inputs, then the output] operands.
 */
typedef struct {
    int domain, members, inputs, depth, panels;
    int weights; /* Among the constants, in units of WEIGHT_UNIT. */
    int key_depth, keys[KEY_DEPTH];
} Product;

typedef struct {
    int buffer, stride, column, width;
} Operand;

#define OPEN_PRODUCT                                                                                         \
    OPEN_FRAME;                                                                                              \
    GLOBAL const Product *const product = (GLOBAL const Product *)(descriptions + detail);                   \
    GLOBAL const Operand *const operands = (GLOBAL const Operand *)(product + 1);                            \
    const int members = product->members, inputs = product->inputs;                                          \
    const long begin = BEGIN(product->domain), items = (END(product->domain) - begin) * members;             \
    const int panel = (int)(GROUP % product->panels)

/* Where an item's input or output begins in the heap. */
FUNCTION long item_start(GLOBAL const long *frame, GLOBAL const Operand *operands, int members, int inputs,
                         long begin, long item, int input) {
    GLOBAL const Operand *operand = operands + item % members * (inputs + 1) + input;
    return frame[2 * FRAME_DOMAINS + operand->buffer] + (begin + item / members) * operand->stride +
           operand->column;
}

#define SPAN 4 /* A thread sums SPAN items by SPAN columns. */
#define LEFT_STRIDE (TEAM + 4)

/* A group takes PRODUCT_ITEMS items through one panel, TEAM steps of the depth at a time. */
KERNEL multiply(PARAMETERS) {
    SHARED real left[PRODUCT_ITEMS * LEFT_STRIDE] __attribute__((aligned(16)));
    SHARED real right[TEAM * TEAM] __attribute__((aligned(16)));
    SHARED long starts[PRODUCT_ITEMS];
    OPEN_PRODUCT;
    const long first = GROUP / product->panels * PRODUCT_ITEMS;
    const int sub = THREAD % TEAM, item = THREAD / (TEAM / SPAN), column = THREAD % (TEAM / SPAN) * SPAN;
    GLOBAL const real *weights =
        constants + (long)product->weights * WEIGHT_UNIT + (long)panel * product->depth * TEAM;
    real sums[SPAN][SPAN] = {{0}};
    for (int input = 0; input < (first < items ? inputs : 0); input++) {
        if (THREAD < PRODUCT_ITEMS)
            starts[THREAD] = item_start(frame, operands, members, inputs, begin,
                                        first + THREAD < items ? first + THREAD : first, input);
        BARRIER();
        for (int done = 0, width = operands[input].width; done < width; done += TEAM) {
            const int steps = width - done < TEAM ? width - done : TEAM;
#pragma unroll
            for (int i = 0; i < PRODUCT_ITEMS / TEAMS; i++) {
                const int row = i * TEAMS + THREAD / TEAM;
                left[row * LEFT_STRIDE + sub] = sub < steps ? heap[starts[row] + done + sub] : 0;
            }
#pragma unroll
            for (int i = 0; i < TEAM / TEAMS; i++)
                right[i * GROUP_SIZE + THREAD] =
                    i * GROUP_SIZE + THREAD < steps * TEAM ? weights[i * GROUP_SIZE + THREAD] : 0;
            weights += steps * TEAM;
            BARRIER();
            for (int k = 0; k < steps; k += 4) {
#pragma unroll
                for (int i = 0; i < 4 * SPAN * SPAN; i++) {
                    const int step = k + i / (SPAN * SPAN), a = i / SPAN % SPAN, b = i % SPAN;
                    sums[a][b] += left[(item + a * (PRODUCT_ITEMS / SPAN)) * LEFT_STRIDE + step] *
                                  right[step * TEAM + column + b];
                }
            }
            BARRIER();
        }
    }
#pragma unroll
    for (int a = 0; a < SPAN; a++) {
        const long own = first + item + a * (PRODUCT_ITEMS / SPAN);
        if (own >= items) continue;
        GLOBAL real *to =
            heap + item_start(frame, operands, members, inputs, begin, own, inputs) + panel * TEAM + column;
#pragma unroll
        for (int b = 0; b < SPAN; b++) to[b] = sums[a][b];
    }
}

/* With weights picked by a key, a team takes one item through one panel. */
KERNEL multiply_picked(PARAMETERS) {
    OPEN_PRODUCT;
    const long item = GROUP / product->panels * TEAMS + THREAD / TEAM;
    if (item >= items) return;
    long key = begin + item / members;
    for (int step = 0; step < product->key_depth; step++) key = INDEX_ARRAY(product->keys[step])[key];
    GLOBAL const real *weights = constants + (long)product->weights * WEIGHT_UNIT +
                                 (key * product->panels + panel) * product->depth * TEAM + THREAD % TEAM;
    real sum = 0;
    for (int input = 0; input < inputs; input++) {
        GLOBAL const real *from = heap + item_start(frame, operands, members, inputs, begin, item, input);
        for (int k = 0, width = operands[input].width; k < width; k++, weights += TEAM)
            sum += from[k] * *weights;
    }
    heap[item_start(frame, operands, members, inputs, begin, item, inputs) + panel * TEAM + THREAD % TEAM] =
        sum;
}
