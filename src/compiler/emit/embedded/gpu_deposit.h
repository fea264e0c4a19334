/* Adding a tile's deposits to the gradient. A thread owns one number of a block, for every key, and takes the
 * rows in order. So it needs no atomics, and its sums have the same bits in every run. */
KERNEL deposit(PARAMETERS) {
    OPEN_FRAME;
    GLOBAL const Deposits *deposits = (GLOBAL const Deposits *)(descriptions + first_description);
    GLOBAL const DepositBlock *block = (GLOBAL const DepositBlock *)(deposits + 1);
    GLOBAL const DepositTerm *terms = (GLOBAL const DepositTerm *)(block + deposits->blocks);
    for (int count = deposits->blocks; count > 1; count -= count / 2)
        if (block[count / 2].before <= item) block += count / 2;
    const long place = item - block->before, step = place / block->stride, lane = place % block->stride;
    if (step >= block->depth || lane >= block->width) return;
    GLOBAL real *const to = BUFFER(ARRAY_DEPOSITS) + block->offset + place;
    const long pitch = (long)block->depth * block->stride;
    terms += block->first_term;
    long open = 0; /* The key that `sum` belongs to. */
    real sum = 0;
    for (long row = BEGIN(deposits->domain); row < END(deposits->domain); row++) {
        long key = deposits->key_depth ? row : 0, input_row = row;
        for (int i = 0; i < deposits->key_depth; i++) {
            if (deposits->is_table) input_row = key;
            key = INDEX_ARRAY(deposits->keys[i])[key];
        }
        if (key < 0) {
            if (!item) *BUFFER(ARRAY_DEPOSITS) += 1;
            continue;
        }
        key >>= deposits->is_table;
        if (key != open) {
            to[open * pitch] += sum;
            open = key;
            sum = 0;
        }
        for (GLOBAL const DepositTerm *term = terms; term < terms + block->terms; term++) {
            real part =
                constants[term->factor] *
                BUFFER(term->cotangent.buffer)[row * term->cotangent.stride + term->cotangent.column + lane];
            if (deposits->has_inputs)
                part *=
                    BUFFER(term->input.buffer)[input_row * term->input.stride + term->input.column + step];
            sum += part;
        }
    }
    to[open * pitch] += sum;
}
