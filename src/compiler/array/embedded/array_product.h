/* The product of two matrices of any sizes and strides, on the CPU, for an array program.
 *
 * A tile of ROWS rows and a panel of two vectors is summed in registers. The right factor is read in panels,
 * which are packed here unless the compiler has done so. The left one is read where it lies. */
enum { PANEL = 2 * LANES, BLOCK_DEPTH = 1536 / REAL_SIZE * 8 / LANES };

typedef struct {
    long extent, left, right, target;
} BatchAxis;

/* The kernel's operands. All but the first three count reals. */
typedef struct {
    const real *left, *right;
    real *target;
    long left_offset, right_offset, is_packed;
    struct {
        long extent, stride, target;
    } rows, columns;
    struct {
        long extent, left, right;
    } depth;
    BatchAxis batch[BATCH_AXES];
} Product;

typedef struct {
    const real *left, *panel, *ahead; /* The last is worth fetching for later. */
    real *target;
    long depth, panel_stride, columns;
    int adds;
} ProductTile;

INLINE void multiply_tile(const Product *product, const ProductTile *tile, const int rows) {
    vec sums[ROWS][2];
    const long across = product->rows.stride, along = product->depth.left, stride = tile->panel_stride;
    const real *left = tile->left, *lower = left + (rows > 3 ? 3 * across : 0), *panel = tile->panel,
               *ahead = tile->ahead;
#pragma GCC unroll 8
    for (int row = 0; row < rows; row++) sums[row][0] = sums[row][1] = splat(0);
#pragma GCC unroll 2
    for (long k = tile->depth; k > 0; k--, left += along, lower += along, panel += stride, ahead += PANEL) {
        const vec first = load(panel), second = load(panel + LANES);
        __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 8
        for (int row = 0; row < rows; row++) {
            const vec factor = splat(row < 3 ? left[row * across] : lower[(row - 3) * across]);
            sums[row][0] += factor * first;
            sums[row][1] += factor * second;
        }
    }
    real *target = tile->target;
    if (tile->columns == PANEL && product->columns.target == 1) {
#pragma GCC unroll 8
        for (int row = 0; row < rows; row++, target += product->rows.target) {
            store(target, tile->adds ? load(target) + sums[row][0] : sums[row][0]);
            store(target + LANES, tile->adds ? load(target + LANES) + sums[row][1] : sums[row][1]);
        }
        return;
    }
    real spilled[ROWS][PANEL];
#pragma GCC unroll 8
    for (int row = 0; row < rows; row++) {
        store(spilled[row], sums[row][0]);
        store(spilled[row] + LANES, sums[row][1]);
    }
    for (long column = 0; column < tile->columns; column++, target += product->columns.target)
#pragma GCC unroll 8
        for (int row = 0; row < rows; row++) {
            real *place = target + row * product->rows.target;
            *place = tile->adds ? *place + spilled[row][column] : spilled[row][column];
        }
}

OUTLINE void multiply_rows(const Product *product, ProductTile tile, long rows) {
    ALIGN_STACK;
    /* A last tile of one or two rows would wait for its sums, so it takes some from the one before. */
    for (long count; rows > 0; rows -= count) {
        count = rows > ROWS && rows < ROWS + 3 ? 4 : long_min(rows, ROWS);
        switch (count) {
        case 1: multiply_tile(product, &tile, 1); break;
        case 2: multiply_tile(product, &tile, 2); break;
        case 3: multiply_tile(product, &tile, 3); break;
        case 4: multiply_tile(product, &tile, 4); break;
        case 5: multiply_tile(product, &tile, 5); break;
        default: multiply_tile(product, &tile, ROWS); break;
        }
        tile.left += count * product->rows.stride;
        tile.target += count * product->rows.target;
    }
}

OUTLINE void pack_panel(const Product *product, const real *right, long depth, long columns, real *panel) {
    const long along = product->depth.right, across = product->columns.stride;
    if (across == 1) {
        for (long k = 0; k < depth; k++, right += along, panel += PANEL) {
            store(panel, load_some(right, long_min(columns, LANES)));
            store(panel + LANES, columns > LANES ? load_some(right + LANES, columns - LANES) : splat(0));
        }
        return;
    }
    if (columns < PANEL) __builtin_memset(panel, 0, depth * PANEL * sizeof(real));
    for (long column = 0; column < columns; column++, right += across)
        for (long k = 0; k < depth; k++) panel[k * PANEL + column] = right[k * along];
}

INLINE void multiply_block(const Product *product, long item) {
    real own_panel[BLOCK_DEPTH * PANEL] __attribute__((aligned(64)));
    const long width = BLOCK_PANELS * PANEL, across = (product->columns.extent + width - 1) / width;
    const long down = (product->rows.extent + BLOCK_ROWS - 1) / BLOCK_ROWS, depth = product->depth.extent;
    const long first_column = item % across * width, first_row = item / across % down * BLOCK_ROWS;
    const long rows = long_min(product->rows.extent - first_row, BLOCK_ROWS);
    const long end_column = long_min(product->columns.extent, first_column + width);
    const real *left = product->left + product->left_offset + first_row * product->rows.stride;
    const real *right = product->right + product->right_offset;
    real *target = product->target + first_row * product->rows.target;
    item /= across * down;
    for (const BatchAxis *axis = product->batch + BATCH_AXES; item && axis-- > product->batch;
         item /= axis->extent) {
        const long position = item % axis->extent;
        left += position * axis->left;
        right += position * axis->right;
        target += position * axis->target;
    }
    for (long k = 0; k < depth || !k; k += BLOCK_DEPTH)
        for (long column = first_column; column < end_column; column += PANEL) {
            ProductTile tile = {left + k * product->depth.left,
                                own_panel,
                                own_panel,
                                target + column * product->columns.target,
                                long_min(depth - k, BLOCK_DEPTH),
                                PANEL,
                                long_min(end_column - column, PANEL),
                                k > 0};
            const real *unpacked = right + k * product->depth.right + column * product->columns.stride;
            if (product->is_packed) {
                tile.panel = right + column * depth + k * PANEL;
                tile.ahead = column + PANEL < end_column ? tile.panel + PANEL * depth
                             : k + BLOCK_DEPTH < depth
                                 ? right + first_column * depth + (k + BLOCK_DEPTH) * PANEL
                                 : right + (column + PANEL) * depth;
            } else if (product->columns.stride == 1 && tile.columns == PANEL &&
                       (rows <= 4 * ROWS || product->depth.right <= 4 * PANEL)) {
                tile.panel = unpacked;
                tile.panel_stride = product->depth.right;
            } else {
                pack_panel(product, unpacked, tile.depth, tile.columns, own_panel);
            }
            multiply_rows(product, tile, rows);
        }
}

static KERNEL_HEAD(multiply) {
    OPEN_KERNEL;
    ALIGN_STACK;
    Product product;
    __builtin_memcpy(&product, launch->constants, sizeof product);
    FOR_ITEMS multiply_block(&product, item);
}
