/* Adding a tile's deposits to the gradient. Rows with one key are summed in registers first. */

#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* Rows are sorted by key a STRETCH at a time, and summed a WINDOW at a time, whose operands stay in the
 * cache. */
enum { STRETCH = 2048, WINDOW = 192, HEIGHT = 6, VECTORS = 2 };

/* Some rows of some terms, all with one key. */
typedef struct {
    const real *cotangents[WINDOW], *inputs[WINDOW];
    real factors[WINDOW];
    int count;
} DepositRows;

INLINE void add_part(const DepositRows *window, real *to, long stride, long first, long lane,
                     const int height, const int vectors) {
    vec sums[HEIGHT][VECTORS];
    UNROLLED
    for (int i = 0; i < height * vectors; i++)
        sums[i / vectors][i % vectors] = load(to + i / vectors * stride + i % vectors * LANES);
    UNROLLED
    for (int i = 0; i < height; i++) __builtin_prefetch(to + i * stride + 2 * VECTORS * LANES);
    for (int row = 0; row < window->count; row++) {
        const real *input = window->inputs[row] + first, *cotangent = window->cotangents[row] + lane;
        /* The rows lie far apart, in an order that the processor cannot foresee. */
        __builtin_prefetch(cotangent + 2 * VECTORS * LANES);
        vec scaled[VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++) scaled[j] = window->factors[row] * load(cotangent + j * LANES);
        UNROLLED
        for (int i = 0; i < height * vectors; i++)
            sums[i / vectors][i % vectors] += input[i / vectors] * scaled[i % vectors];
    }
    UNROLLED
    for (int i = 0; i < height * vectors; i++)
        store(to + i / vectors * stride + i % vectors * LANES, sums[i / vectors][i % vectors]);
}

INLINE void add_rows(const DepositRows *window, real *to, long stride, long first, const int height) {
    long lane = 0;
    for (; lane + VECTORS * LANES <= stride; lane += VECTORS * LANES)
        add_part(window, to + lane, stride, first, lane, height, VECTORS);
    if (lane < stride) add_part(window, to + lane, stride, first, lane, height, 1);
}

OUTLINE void add_window(DepositRows *window, const DepositBlock *block, real *to) {
    const long stride = block->stride;
    for (long first = 0; first < block->depth; first += HEIGHT, to += HEIGHT * stride)
        switch (block->depth - first) {
        case 1: add_rows(window, to, stride, first, 1); break;
        case 2: add_rows(window, to, stride, first, 2); break;
        case 3: add_rows(window, to, stride, first, 3); break;
        case 4: add_rows(window, to, stride, first, 4); break;
        case 5: add_rows(window, to, stride, first, 5); break;
        default: add_rows(window, to, stride, first, HEIGHT);
        }
    window->count = 0;
}

INLINE const real *operand_at(const Launch *launch, DepositOperand operand, long row) {
    return (const real *)BUFFER(operand.buffer) + row * operand.stride + operand.column;
}

INLINE long follow_keys(const Launch *launch, const Deposits *deposits, long row, int steps) {
    for (int step = 0; step < steps; step++) row = ((const int *)BUFFER(deposits->keys[step]))[row];
    return row;
}

static WIDE void add_key(const Launch *launch, const Deposits *deposits, long key, const long *rows,
                         int count) {
    static const real one = 1;
    const DepositBlock *blocks = (const DepositBlock *)(deposits + 1);
    const DepositTerm *terms = (const DepositTerm *)(blocks + deposits->blocks);
    const int steps = deposits->is_table ? deposits->key_depth - 1 : 0;
    DepositRows window;
    window.count = 0;
    for (const DepositBlock *block = blocks; block < blocks + deposits->blocks; block++) {
        real *to = (real *)BUFFER(ARRAY_DEPOSITS) + block->offset + key * block->depth * block->stride;
        for (const DepositTerm *term = terms + block->first_term;
             term < terms + block->first_term + block->terms; term++)
            for (int i = 0; i < count; i++) {
                if (window.count == WINDOW) add_window(&window, block, to);
                window.cotangents[window.count] = operand_at(launch, term->cotangent, rows[i]);
                window.inputs[window.count] =
                    deposits->has_inputs
                        ? operand_at(launch, term->input, follow_keys(launch, deposits, rows[i], steps))
                        : &one;
                window.factors[window.count++] = ((const real *)launch->constants)[term->factor];
            }
        add_window(&window, block, to);
    }
}

OUTLINE void deposit(const Launch *launch, const Deposits *deposits) {
    for (long first = launch->begin[deposits->domain], end = launch->end[deposits->domain]; first < end;
         first += STRETCH) {
        int keys[STRETCH], left = 0;
        long rows[STRETCH], chosen[STRETCH];
        for (long row = first; row < end && row < first + STRETCH; row++) {
            long key = deposits->key_depth ? follow_keys(launch, deposits, row, deposits->key_depth) : 0;
            if (key < 0)
                *(real *)BUFFER(ARRAY_DEPOSITS) += 1;
            else
                keys[left] = (int)(key >> deposits->is_table), rows[left++] = row;
        }
        while (left) {
            int key = keys[0], alike = 0, others = 0;
            for (int i = 0; i < left; i++)
                if (keys[i] == key)
                    chosen[alike++] = rows[i];
                else
                    keys[others] = keys[i], rows[others++] = rows[i];
            add_key(launch, deposits, key, chosen, alike);
            left = others;
        }
    }
}
