/* What the kernels of an array program are written in on a GPU, where a thread takes one item. `table` holds
 * each launch's operands: sizes, and the bytes at which buffers begin. */
#define KERNEL_HEAD(name)                                                                                    \
    KERNEL name(GLOBAL const char *constants, GLOBAL const char *inputs, GLOBAL char *heap,                  \
                GLOBAL const long *RESTRICT table, long first_operand, long items)
#define OPEN_KERNEL                                                                                          \
    const long item = ITEM;                                                                                  \
    if (item >= items) return
#define FOR_ITEMS
#define IS_FIRST_ITEM (item == 0)
#define OPERAND(number) table[first_operand + (number)]
#define HEAP_BUFFER(type, name, number) GLOBAL type *const name = (GLOBAL type *)(heap + OPERAND(number))
#define INPUT_BUFFER(type, name, number)                                                                     \
    GLOBAL const type *const name = (GLOBAL const type *)(inputs + OPERAND(number))
#define CONSTANT_BUFFER(type, name, number)                                                                  \
    GLOBAL const type *const name = (GLOBAL const type *)(constants + OPERAND(number))
