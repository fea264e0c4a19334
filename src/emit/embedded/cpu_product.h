/* A dense product of a tile's rows with packed weights. PANEL is the number of vectors in a full panel.
 *
 * The weights are [key][panel][depth][vectors of the panel]. Several members, each with its own inputs and
 * output, share them. */

typedef struct {
    int buffer, stride, column;
    int detail; /* An input's width. For the output, where its columns' factors are, as for the weights. */
} Operand;

typedef struct {
    const Operand *operands; /* [member][inputs, then the output] */
    int domain, members, inputs, depth, vectors;
    int weights;                    /* Among the constants, in units of WEIGHT_UNIT. */
    int key_depth, keys[KEY_DEPTH]; /* The index arrays that lead from a row to its key. */
} Product;

/* Rows are taken a window at a time, which bounds the inputs that must stay in the cache. */
enum { WINDOW = 96, MOST_ROWS = 8, LINE = 64 };

/* Given a count, clang would unroll these loops before inlining has fixed their lengths. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

typedef struct {
    const Operand *operands[MOST_ROWS];
    long rows[MOST_ROWS];
} Rows;

INLINE real *address(void *const *buffers, const Operand *operand, long row) {
    return (real *)buffers[operand->buffer] + row * operand->stride + operand->column;
}

/* Each step of the depth also prefetches a cache line, from `ahead` on. */
INLINE void block(const Launch *launch, const Rows *rows, int inputs, const real *weights, int column,
                  const int height, const int vectors, unsigned long ahead) {
    vec sums[MOST_ROWS][PANEL];
    UNROLLED
    for (int i = 0; i < height * vectors; i++) sums[i / vectors][i % vectors] = splat(0);
    for (int input = 0; input < inputs; input++) {
        const real *from[MOST_ROWS];
        UNROLLED
        for (int i = 0; i < height; i++)
            from[i] = address(launch->buffers, rows->operands[i] + input, rows->rows[i]);
        for (long k = 0, width = rows->operands[0][input].detail; k < width;
             k++, weights += vectors * LANES) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += LINE;
            vec row[PANEL];
            UNROLLED
            for (int j = 0; j < vectors; j++) row[j] = load(weights + j * LANES);
            UNROLLED
            for (int i = 0; i < height * vectors; i++)
                sums[i / vectors][i % vectors] += from[i / vectors][k] * row[i % vectors];
        }
    }
    UNROLLED
    for (int i = 0; i < height; i++) {
        real *to = address(launch->buffers, rows->operands[i] + inputs, rows->rows[i]) + column;
        const real *factors =
            (const real *)launch->constants + (long)rows->operands[i][inputs].detail * WEIGHT_UNIT + column;
        UNROLLED
        for (int j = 0; j < vectors; j++) store(to + j * LANES, sums[i][j] * load(factors + j * LANES));
    }
}

/* All members' rows go through one panel, `height` at a time. A short last block repeats a row. Meanwhile
 * the weights that follow are fetched: they are the next panel's, or most often the next product's. */
INLINE void panel(const Launch *launch, const Product *product, const long *chosen, int count,
                  const real *weights, int column, const int height, const int vectors) {
    const unsigned long depth = (unsigned long)product->depth;
    unsigned long ahead = (unsigned long)(weights + depth * vectors * LANES);
    const unsigned long last = ahead + depth * (PANEL * sizeof(vec) - LINE);
    for (int member = 0, next = 0; member < product->members; ahead += ahead < last ? depth * LINE : 0) {
        Rows rows;
        int filled = 0;
        for (int i = 0; i < height; i++) {
            int more = member < product->members;
            rows.operands[i] = more ? product->operands + member * (product->inputs + 1) : rows.operands[0];
            rows.rows[i] = more ? chosen[next] : rows.rows[0];
            filled += more;
            if (more && ++next == count) next = 0, member++;
        }
        if (filled > height / 2)
            block(launch, &rows, product->inputs, weights, column, height, vectors, ahead);
        else
            block(launch, &rows, product->inputs, weights, column, height / 2, vectors, ahead);
    }
}

static WIDE void multiply_rows(const Launch *launch, const Product *product, const long *chosen, int count,
                               long key) {
    const real *weights = (const real *)launch->constants + (long)product->weights * WEIGHT_UNIT +
                          key * product->depth * product->vectors * LANES;
    for (int first = 0; first < product->vectors;
         first += PANEL, weights += (long)product->depth * PANEL * LANES) {
        int left = product->vectors - first;
        if (left >= PANEL)
            panel(launch, product, chosen, count, weights, first * LANES, 6, PANEL);
        else if (left == 1)
            panel(launch, product, chosen, count, weights, first * LANES, MOST_ROWS, 1);
#if PANEL == 4
        else if (left == 2)
            panel(launch, product, chosen, count, weights, first * LANES, MOST_ROWS, 2);
        else
            panel(launch, product, chosen, count, weights, first * LANES, MOST_ROWS, 3);
#endif
    }
}

OUTLINE void multiply(const Launch *launch, const Product *product) {
    for (long first = launch->begin[product->domain], end = launch->end[product->domain]; first < end;
         first += WINDOW) {
        int count = end - first < WINDOW ? (int)(end - first) : WINDOW;
        long keys[WINDOW], chosen[WINDOW];
        for (int i = 0; i < count; i++) {
            keys[i] = product->key_depth ? first + i : 0;
            for (int step = 0; step < product->key_depth; step++)
                keys[i] = ((const int *)launch->buffers[product->keys[step]])[keys[i]];
        }
        for (int i = 0; i < count; i++) {
            long key = keys[i];
            int alike = 0;
            for (int j = i; key >= 0 && j < count; j++)
                if (keys[j] == key) chosen[alike++] = first + j, keys[j] = -1;
            if (alike) multiply_rows(launch, product, chosen, alike, key);
        }
    }
}
