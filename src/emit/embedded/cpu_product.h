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
    int skips_zeros;         /* Inputs are often zero, and all weights are finite. */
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

/* An input, and the first of its steps of the depth. */
typedef struct {
    int input, first;
} Span;

/* Rows with one key, and the inputs that count for them. */
typedef struct {
    const Launch *launch;
    const Product *product;
    const long *rows;
    const Span *spans;
    int row_count, span_count, depth;
} Group;

INLINE real *address(void *const *buffers, const Operand *operand, long row) {
    return (real *)buffers[operand->buffer] + row * operand->stride + operand->column;
}

/* Each step of the depth also prefetches a cache line, from `ahead` on. */
INLINE void block(const Group *group, const Rows *rows, const real *panel, int column, const int height,
                  const int vectors, unsigned long ahead) {
    const Launch *launch = group->launch;
    const int inputs = group->product->inputs;
    vec sums[MOST_ROWS][PANEL];
    UNROLLED
    for (int i = 0; i < height * vectors; i++) sums[i / vectors][i % vectors] = splat(0);
    for (const Span *span = group->spans; span < group->spans + group->span_count; span++) {
        const int input = span->input;
        const real *from[MOST_ROWS], *weights = panel + (long)span->first * vectors * LANES;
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
 * the `following` weights are fetched: they are a later panel's, or most often the next product's. */
INLINE void panel(const Group *group, const real *weights, const real *following, int column,
                  const int height, const int vectors) {
    const Product *product = group->product;
    const unsigned long depth = (unsigned long)group->depth;
    unsigned long ahead = (unsigned long)following;
    const unsigned long last = ahead + depth * (PANEL * sizeof(vec) - LINE);
    for (int member = 0, next = 0; member < product->members; ahead += ahead < last ? depth * LINE : 0) {
        Rows rows;
        int filled = 0;
        for (int i = 0; i < height; i++) {
            int more = member < product->members;
            rows.operands[i] = more ? product->operands + member * (product->inputs + 1) : rows.operands[0];
            rows.rows[i] = more ? group->rows[next] : rows.rows[0];
            filled += more;
            if (more && ++next == group->row_count) next = 0, member++;
        }
        if (filled > height / 2)
            block(group, &rows, weights, column, height, vectors, ahead);
        else
            block(group, &rows, weights, column, height / 2, vectors, ahead);
    }
}

/* The first vector from `first` on whose panel is wanted, or the number of vectors. */
INLINE int next_wanted(const Product *product, const char *wanted, int first) {
    while (wanted && first < product->vectors && !wanted[first / PANEL]) first += PANEL;
    return first < product->vectors ? first : product->vectors;
}

static WIDE void multiply_group(const Group *group, long key, const char *wanted) {
    const Product *product = group->product;
    const long span = (long)product->depth * LANES;
    const real *all = (const real *)group->launch->constants + (long)product->weights * WEIGHT_UNIT +
                      key * product->vectors * span;
    for (int first = next_wanted(product, wanted, 0), next; first < product->vectors; first = next) {
        next = next_wanted(product, wanted, first + PANEL);
        const real *weights = all + first * span, *following = all + next * span;
        int left = product->vectors - first;
        if (left >= PANEL)
            panel(group, weights, following, first * LANES, 6, PANEL);
        else if (left == 1)
            panel(group, weights, following, first * LANES, MOST_ROWS, 1);
#if PANEL == 4
        else if (left == 2)
            panel(group, weights, following, first * LANES, MOST_ROWS, 2);
        else
            panel(group, weights, following, first * LANES, MOST_ROWS, 3);
#endif
    }
}

/* Whether an input is zero on all rows of the group. */
static WIDE int is_empty(const Group *group, int input) {
    const Product *product = group->product;
    ivec bits = {0};
    for (int member = 0; member < product->members; member++) {
        const Operand *operand = product->operands + member * (product->inputs + 1) + input;
        for (int i = 0; i < group->row_count; i++) {
            const real *from = address(group->launch->buffers, operand, group->rows[i]);
            for (int lane = 0; lane < operand->detail; lane += LANES)
                bits |= (ivec)first_lanes(load(from + lane), operand->detail - lane, 0);
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        if (bits[lane]) return 0;
    return 1;
}

static WIDE void choose_spans(Group *group, Span *spans) {
    const Product *product = group->product;
    for (int input = 0, first = 0; input < product->inputs; first += product->operands[input++].detail) {
        if (product->skips_zeros && is_empty(group, input)) continue;
        spans[group->span_count++] = (Span){input, first};
        group->depth += product->operands[input].detail;
    }
}

/* `wanted`, if not null, tells for each panel whether its columns will be read. `spans` has room for all
 * inputs. */
OUTLINE void multiply(const Launch *launch, const Product *product, const char *wanted, Span *spans) {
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
            if (!alike) continue;
            Group group = {launch, product, chosen, spans, alike, 0, 0};
            choose_spans(&group, spans);
            multiply_group(&group, key, wanted);
        }
    }
}
