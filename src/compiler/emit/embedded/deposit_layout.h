/* The description of a kernel's deposits: a Deposits, its blocks, and then their terms.
 *
 * A block is [key][depth][stride] in ARRAY_DEPOSITS. For each row and each of its terms, it gains the outer
 * product of the term's input and cotangent, times a factor, at the row's key. */
typedef struct {
    int domain;
    int has_inputs; /* Without them the depth is 1, and so is the input. */
    /* The key is twice that of the block, or negative for a pair that no table covers. The inputs are the
     * splines' weights, which lie on the row that the key is read from. */
    int is_table;
    int key_depth, keys[KEY_DEPTH]; /* The index arrays that lead from a row to its key. */
    int blocks;
} Deposits;

typedef struct {
    int offset, depth, width, stride;
    int first_term, terms;
    int before; /* The sum of depth * stride over the earlier blocks. */
} DepositBlock;

typedef struct {
    int buffer, stride, column;
} DepositOperand;

typedef struct {
    DepositOperand cotangent, input;
    int factor; /* Among the constants. */
} DepositTerm;
