/* The text of one kernel of an array program, for the CPU or a GPU.
 *
 * Each expression is computed in the outermost loop that it can be. Buffers and sizes are numbered within the
 * kernel, so that the like layers of a network have one text, which is compiled once. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "compiler/array/kernels.h"

/* An expression as the text knows it. One that depends on the vector's loop has a value for each lane: as a
 * vector, as an array of integers, or as lane 0 and a `slope`. */
typedef struct {
    const char *name, *slope;
    bool has_lanes;
} Printed;

typedef struct {
    ArrayDraft *draft;
    Exprs *exprs;
    Arena *arena;
    const ArrayKernel *kernel;
    size_t first;                /* Operand. */
    Text levels[ARRAY_RANK + 1]; /* What comes before all loops, and at the start of each. */
    Interner known, buffers;
    LIST(Printed) printed;
    uint32_t vector;   /* The bit of that loop, or 0. */
    const char *count; /* Of the lanes in use. */
    bool overlaps;     /* The last vector is moved back until it is full, and so stores some entries again. */
} KernelText;

void print_add_size(ArrayDraft *draft, Expr size) {
    ArrayOperand operand = {false, sizes_add(&draft->sizes, size)};
    PUSH(draft->arena, draft->operands, operand);
}

void print_add_buffer(ArrayDraft *draft, uint32_t buffer) {
    PUSH(draft->arena, draft->operands, (ArrayOperand){true, memory_touch(draft, buffer)});
}

void print_add_step(ArrayDraft *draft, const char *body, size_t first, Expr items, Expr work) {
    ArrayStep step = {ORDER_LAUNCH, intern(&draft->bodies, body, strlen(body) + 1), (uint32_t)first,
                      .buffer = ARRAY_ABSENT};
    step.size = sizes_add(&draft->sizes, items);
    step.work = sizes_add(&draft->sizes, work);
    PUSH(draft->arena, draft->steps, step);
}

#define FORMAT(text, ...) text_format((text)->arena, __VA_ARGS__)

static const char *storage_name(gradyn_type type) {
    return type == TYPE_REAL ? "real" : array_storage(type) == TYPE_INDEX ? "long" : "int";
}

static const char *buffer_name(KernelText *text, uint32_t buffer) {
    static const char *const spaces[] = {
        [SPACE_CONSTANTS] = "CONSTANT", [SPACE_INPUTS] = "INPUT", [SPACE_HEAP] = "HEAP"};
    size_t known = text->buffers.keys.count;
    uint32_t number = intern(&text->buffers, &buffer, sizeof buffer);
    if (number == known) {
        const DraftBuffer *own = &text->draft->buffers.items[buffer];
        text_add(&text->levels[0], "%s_BUFFER(%s, b%u, %zu);\n", spaces[own->buffer.space],
                 storage_name(own->type), number, text->draft->operands.count - text->first);
        print_add_buffer(text->draft, buffer);
    }
    return FORMAT(text, "b%u", number);
}

static Text *level_of(KernelText *text, const ExprNode *node) {
    int level = text->kernel->count;
    while (level && !(node->loops & expr_node(text->exprs, text->kernel->loops[level - 1].index)->loops))
        level--;
    return &text->levels[level];
}

static const char *literal(const KernelText *text, const ExprNode *node) {
    if (node->sort == SORT_INTEGER)
        return node->constant == INT64_MIN ? "LEAST_LONG"
                                           : FORMAT(text, "(%lldL)", (long long)node->constant);
    if (node->sort == SORT_TRUTH) return node->number != 0 ? "1" : "0";
    double number = text->draft->target.real_size == sizeof(float) ? (float)node->number : node->number;
    return isnan(number)   ? "(real)nan"
           : isinf(number) ? (number < 0 ? "(real)-inf" : "(real)inf")
                           : FORMAT(text, "(real)%s%s", numbers_write(number).text,
                                    number == 0 && !strchr(numbers_write(number).text, '.') ? "." : "");
}

static Printed print(KernelText *text, Expr expr);

/* The value in lane `lane`, or the only one. */
static const char *in_lane(KernelText *text, Expr expr) {
    Printed own = print(text, expr);
    if (own.slope) return FORMAT(text, "(%s + USED_LANE(%s) * %s)", own.name, text->count, own.slope);
    if (!own.has_lanes) return own.name;
    return FORMAT(text, expr_node(text->exprs, expr)->sort == SORT_TRUTH ? "(%s[lane] != 0)" : "%s[lane]",
                  own.name);
}

static const char *as_vector(KernelText *text, Expr expr) {
    Printed own = print(text, expr);
    if (own.has_lanes) return own.name;
    return FORMAT(text, expr_node(text->exprs, expr)->sort == SORT_TRUTH ? "splat_truth(%s)" : "splat(%s)",
                  own.name);
}

/* `of` gives the text of an argument. Sums of data are unsigned, since they may overflow. */
static const char *polynomial(KernelText *text, const ExprNode *node, const char *(*of)(KernelText *, Expr)) {
    Text sum = {.arena = text->arena};
    bool is_product = node->op == EXPR_MONOMIAL;
    text_add(&sum, "(long)(%ldUL", is_product ? 1 : (long)node->constant);
    if (!node->loads && node->constant != INT64_MIN) {
        bool is_small = true;
        for (uint32_t i = 0; !is_product && i < node->arity; i++)
            is_small &= llabs(node->coefficients[i] / 2) < INT32_MAX;
        if (is_small)
            sum = (Text){.arena = text->arena},
            text_add(&sum, "(%ldL", is_product ? 1 : (long)node->constant);
    }
    for (uint32_t i = 0; i < node->arity; i++) {
        const char *term = of(text, node->args[i]);
        if (is_product || node->coefficients[i] == 1)
            text_add(&sum, " %c %s", is_product ? '*' : '+', term);
        else
            text_add(&sum, " + %ld%s * %s", (long)node->coefficients[i], sum.bytes[1] == 'l' ? "UL" : "L",
                     term);
    }
    text_add(&sum, ")");
    return sum.bytes;
}

static const char *call(KernelText *text, const char *prefix, const ExprNode *node,
                        const char *(*of)(KernelText *, Expr)) {
    Text line = {.arena = text->arena};
    text_add(&line, "%s_%s(", prefix, expr_ops[node->op].name);
    for (uint32_t i = 0; i < node->arity; i++)
        text_add(&line, "%s%s", i ? ", " : "", of(text, node->args[i]));
    if (node->op == EXPR_WRAP) text_add(&line, ", %u", node->detail);
    text_add(&line, ")");
    return line.bytes;
}

/* The formula for one lane, or for the only one. */
static const char *scalar_formula(KernelText *text, const ExprNode *node) {
    if (node->op == EXPR_POLYNOMIAL || node->op == EXPR_MONOMIAL) return polynomial(text, node, in_lane);
    if (node->op == EXPR_LOAD) {
        const char *address = in_lane(text, node->args[0]);
        return FORMAT(text, "%s[%s]", buffer_name(text, memory_of(text->draft, (Array){node->detail})),
                      address);
    }
    if (node->op > EXPR_SOFTPLUS && node->op != EXPR_TANH)
        return FORMAT(text, "MATH(%s)(%s)", expr_ops[node->op].name, in_lane(text, node->args[0]));
    bool is_general = node->op >= EXPR_LESS && node->op <= EXPR_WRAP;
    return call(text, is_general ? "any" : node->sort == SORT_INTEGER ? "long" : "real", node, in_lane);
}

static bool is_affine(KernelText *text, Expr expr, Expr *slope, Expr *rest) {
    return expr_is_affine(text->exprs, expr, text->kernel->loops[text->kernel->vector].index, slope, rest);
}

/* Whether the lanes' addresses follow one another. */
static bool is_run(KernelText *text, Expr address) {
    Expr slope, rest;
    return text->vector && is_affine(text, address, &slope, &rest) && expr_equals(text->exprs, slope, 1);
}

/* Positions are compared by their difference, which fits a vector's integers once it is cut off. */
static const char *compare_positions(KernelText *text, const ExprNode *node) {
    Expr difference = expr_sub(text->exprs, node->args[0], node->args[1]), slope, rest;
    int64_t step;
    if (node->loads || !is_affine(text, difference, &slope, &rest) ||
        !expr_is_integer(text->exprs, slope, &step) || step < -1024 || step > 1024)
        return NULL;
    return FORMAT(text, "any_%s(positions_from(%s, %d), 0)", expr_ops[node->op].name,
                  print(text, difference).name, (int)step);
}

static const char *vector_load(KernelText *text, const ExprNode *node) {
    VectorLoad load = nest_vector_load(text->draft, node, text->kernel->loops[text->kernel->vector].index);
    if (!load.step) return NULL;
    const char *address = print(text, load.address).name;
    uint32_t buffer = load.turned.array.id ? memory_for_constant(text->draft, load.turned)
                                           : memory_of(text->draft, (Array){node->detail});
    return FORMAT(text, "load_%s(%s + %s, %s)", load.step == 1 ? "some" : "every_other",
                  buffer_name(text, buffer), address, text->count);
}

/* The formula for a whole vector, or NULL if it must be computed lane by lane. */
static const char *vector_formula(KernelText *text, const ExprNode *node) {
    static const ExprOp with_vectors[] = {EXPR_SQRT, EXPR_EXP,  EXPR_LOG,  EXPR_ERF, EXPR_SIN,
                                          EXPR_COS,  EXPR_ACOS, EXPR_ATAN, EXPR_TANH};
    if (node->op == EXPR_LOAD) {
        return node->sort == SORT_REAL ? vector_load(text, node) : NULL;
    }
    bool compares = node->op >= EXPR_LESS && node->op <= EXPR_EQUAL;
    if (expr_node(text->exprs, node->args[0])->sort == SORT_INTEGER)
        return compares ? compare_positions(text, node) : NULL;
    if (node->sort == SORT_INTEGER) return NULL;
    for (size_t i = 0; i < COUNT_OF(with_vectors); i++)
        if (node->op == with_vectors[i]) return call(text, "op", node, as_vector);
    if (node->op > EXPR_SOFTPLUS) return NULL;
    return call(text, compares || (node->op >= EXPR_AND && node->op <= EXPR_XOR) ? "any" : "vec", node,
                as_vector);
}

static const char *at_lane_zero(KernelText *text, Expr expr) { return print(text, expr).name; }

static Printed define(KernelText *text, Expr expr) {
    static const char *const scalars[] = {
        [SORT_REAL] = "real", [SORT_INTEGER] = "long", [SORT_TRUTH] = "int"};
    const ExprNode *node = expr_node(text->exprs, expr);
    bool varies = node->loops & text->vector;
    if (node->op == EXPR_INDEX)
        return (Printed){FORMAT(text, "i%u", node->detail), varies ? "1" : NULL, false};
    if (node->op != EXPR_SYMBOL && !node->arity) return (Printed){.name = literal(text, node)};
    Printed own = {0};
    Expr slope, rest;
    const char *formula, *type = scalars[node->sort];
    if (node->op == EXPR_SYMBOL) {
        formula = FORMAT(text, "OPERAND(%zu)", text->draft->operands.count - text->first);
        print_add_size(text->draft, expr);
    } else if (varies && (node->op == EXPR_POLYNOMIAL || node->op == EXPR_MONOMIAL) &&
               is_affine(text, expr, &slope, &rest) && !expr_node(text->exprs, slope)->loads) {
        own.slope = print(text, slope).name;
        formula = polynomial(text, node, at_lane_zero);
    } else {
        own.has_lanes = varies;
        formula = varies ? vector_formula(text, node) : NULL;
        if (formula) type = node->sort == SORT_REAL ? "vec" : "ivec";
    }
    bool by_lane = !formula && varies;
    if (!formula) formula = scalar_formula(text, node);
    own.name = FORMAT(text, "t%zu", text->printed.count);
    if (by_lane)
        text_add(level_of(text, node), "LANES_OF_%s(%s, %s);\n", type, own.name, formula);
    else
        text_add(level_of(text, node), "const %s %s = %s;\n", type, own.name, formula);
    return own;
}

static Printed print(KernelText *text, Expr expr) {
    uint32_t number = intern_find(&text->known, &expr, sizeof expr);
    if (number != INTERN_ABSENT) return text->printed.items[number];
    Printed own = define(text, expr);
    intern(&text->known, &expr, sizeof expr);
    PUSH(text->arena, text->printed, own);
    return own;
}

/* `old` meets `value` under the kernel's operation. */
static const char *meet(const KernelText *text, bool as_vectors, const char *old, const char *value) {
    const ArrayKernel *kernel = text->kernel;
    if (kernel->op == EXPR_NUMBER) return value;
    const char *prefix = as_vectors                   ? "vec"
                         : kernel->type == TYPE_REAL  ? "real"
                         : kernel->type == TYPE_TRUTH ? "any"
                                                      : "long";
    return FORMAT(text, "%s_%s(%s, %s)", prefix, expr_ops[kernel->op].name, old, value);
}

/* `value` has lanes if the vector's loop is open. */
static void print_store(KernelText *text, Text *lines, const ArrayStore *store, const char *value,
                        bool has_lanes) {
    const ArrayKernel *kernel = text->kernel;
    bool meets = kernel->kind == STORE_EACH, is_masked = !expr_equals(text->exprs, store->mask, 1);
    const char *target = buffer_name(text, kernel->buffer);
    if (has_lanes && is_run(text, store->address) && !print(text, store->mask).has_lanes) {
        const char *place = FORMAT(text, "%s + %s", target, print(text, store->address).name);
        if (is_masked) text_add(lines, "if (%s) ", in_lane(text, store->mask));
        if (meets) value = meet(text, true, FORMAT(text, "load_some(%s, %s)", place, text->count), value);
        text_add(lines, "store_some(%s, %s, %s);\n", place, value, text->count);
        return;
    }
    const char *place = FORMAT(text, "%s[%s]", target, in_lane(text, store->address));
    if (has_lanes) {
        text_add(lines, "FOR_LANES(%s) ", text->count);
        value = FORMAT(text, "(%s)[lane]", value);
    }
    if (is_masked) text_add(lines, "if (%s) ", in_lane(text, store->mask));
    if (meets) value = kernel->is_atomic ? value : meet(text, false, place, value);
    if (array_wrapping(kernel->type))
        value = FORMAT(text, "any_wrap(%s, %u)", value, array_wrapping(kernel->type));
    if (kernel->is_atomic)
        text_add(lines, "SHARED_ADD(%s, %s, %s);\n",
                 text->draft->target.real_size == sizeof(float) ? "float" : "double", place, value);
    else
        text_add(lines, "%s = %s;\n", place, value);
}

/* What stands before the inner loops, in the innermost, and after them. */
typedef struct {
    Text before, within, after;
} StoreLines;

static void print_sum(KernelText *text, StoreLines *lines, size_t number, const char *value) {
    const ArrayKernel *kernel = text->kernel;
    const ArrayStore *store = &kernel->stores.items[number];
    Expr neutral = array_neutral(text->draft->arrays, kernel->op, kernel->type);
    const char *sum = FORMAT(text, "sum%zu", number), *start = print(text, neutral).name;
    bool across_lanes = kernel->vector >= kernel->outer;
    text_add(&lines->before, "%s %s = %s;\n",
             text->vector                ? "vec"
             : kernel->type == TYPE_REAL ? "real"
                                         : "long",
             sum, text->vector ? as_vector(text, neutral) : start);
    if (across_lanes) value = FORMAT(text, "only_some(%s, %s, %s)", value, text->count, start);
    text_add(&lines->within, "%s = %s;\n", sum, meet(text, text->vector, sum, value));
    if (across_lanes) sum = FORMAT(text, "%s_of_lanes(%s)", expr_ops[kernel->op].name, sum);
    print_store(text, kernel->kind == STORE_TOTAL ? &lines->after : &lines->within, store, sum,
                text->vector && !across_lanes);
}

static Expr turns_of(Exprs *exprs, const ArrayAxis *loop) {
    return expr_binary(exprs, EXPR_DIV, expr_shift(exprs, loop->extent, loop->step - 1),
                       expr_integer(exprs, loop->step));
}

/* An *item* is a turn of the first `shared` loops together. On the CPU a last outer loop stays within the
 * item. */
static int shared_loops(const KernelText *text) {
    int outer = text->kernel->outer;
    return text->draft->target.lanes_are_threads || outer < 2 ? outer : outer - 1;
}

static void open_loop(KernelText *text, Text *body, int number) {
    const ArrayKernel *kernel = text->kernel;
    const ArrayAxis *loop = &kernel->loops[number];
    const char *index = print(text, loop->index).name, *extent = print(text, loop->extent).name;
    int shared = shared_loops(text);
    if (number == kernel->vector && text->overlaps) {
        text_add(
            body,
            "for (long next = 0; next < %s; next += LANES) {\nconst long %s = long_min(next, %s - LANES);\n",
            extent, index, extent);
    } else if (number >= shared) {
        text_add(body, "for (long %s = 0; %s < %s; %s += %ld) {\n", index, index, extent, index,
                 (long)loop->step);
    } else {
        if (!number) text_add(body, "FOR_ITEMS {\n");
        text_add(body, "const long %s = item", index);
        for (int later = number + 1; later < shared; later++)
            text_add(body, " / %s", print(text, kernel->loops[later].extent).name);
        text_add(body, "%s%s * %ld;\n", number ? " % " : "", number ? extent : "", (long)loop->step);
    }
    if (number == kernel->vector && *text->count == 'u')
        text_add(body, "const long used = long_min(%s - %s, LANES);\n", extent, index);
}

/* With an empty inner loop, what has been moved out of it might read outside an array. */
static void guard_inner_loops(KernelText *text, Text *body) {
    const ArrayKernel *kernel = text->kernel;
    Text test = {.arena = text->arena};
    for (int i = kernel->outer; i < kernel->count; i++)
        if (!expr_proves_order(text->exprs, expr_integer(text->exprs, 1), kernel->loops[i].extent))
            text_add(&test, "%s%s <= 0", test.size ? " || " : "", print(text, kernel->loops[i].extent).name);
    if (!test.size) return;
    const char *fill = "";
    if (kernel->kind == STORE_TOTAL) {
        const char *target = buffer_name(text, kernel->buffer), *entries = print(text, kernel->entries).name;
        fill = FORMAT(text, "for (long i = 0; IS_FIRST_ITEM && i < %s; i++) %s[i] = %s;\n", entries, target,
                      print(text, array_neutral(text->draft->arrays, kernel->op, kernel->type)).name);
    }
    text_add(body, "if (%s) {\n%sreturn;\n}\n", test.bytes, fill);
}

static const char *text_of(Text text) { return text.size ? text.bytes : ""; }

static const char *print_body(KernelText *text) {
    const ArrayKernel *kernel = text->kernel;
    Text guard = {.arena = text->arena}, body = guard;
    StoreLines lines = {guard, guard, guard};
    for (int i = 0; i < kernel->count; i++) print(text, kernel->loops[i].extent);
    guard_inner_loops(text, &guard);
    text_add(&text->levels[0], "%s", text_of(guard));
    for (size_t i = 0; i < kernel->stores.count; i++) {
        const ArrayStore *store = &kernel->stores.items[i];
        const char *value = text->vector ? as_vector(text, store->value) : print(text, store->value).name;
        if (kernel->kind == STORE_EACH)
            print_store(text, &lines.within, store, value, text->vector);
        else
            print_sum(text, &lines, i, value);
    }
    for (int level = 0; level <= kernel->count; level++) {
        if (level) open_loop(text, &body, level - 1);
        text_add(&body, "%s%s", text_of(text->levels[level]),
                 level == kernel->outer ? text_of(lines.before) : "");
    }
    text_add(&body, "%s", text_of(lines.within));
    for (int level = kernel->count; level >= 0; level--) {
        if (level == kernel->outer) text_add(&body, "%s", text_of(lines.after));
        if (level == 1 || level > shared_loops(text)) text_add(&body, "}\n");
    }
    return body.bytes;
}

void print_launch(ArrayDraft *draft, const ArrayKernel *kernel) {
    Exprs *exprs = draft->arrays->exprs;
    Arena *arena = draft->scratch;
    KernelText text = {draft,
                       exprs,
                       arena,
                       kernel,
                       draft->operands.count,
                       .known.arena = arena,
                       .buffers.arena = arena,
                       .count = "LANES"};
    for (size_t i = 0; i < COUNT_OF(text.levels); i++) text.levels[i].arena = arena;
    if (kernel->vector >= 0) {
        const ArrayAxis *loop = &kernel->loops[kernel->vector];
        text.vector = expr_node(exprs, loop->index)->loops;
        Expr lanes = expr_integer(exprs, draft->target.lanes);
        bool has_tail = !expr_divide_terms(exprs, loop->extent, lanes).id;
        text.overlaps = has_tail && kernel->may_repeat && kernel->vector >= shared_loops(&text) &&
                        kernel->vector < kernel->outer && expr_proves_order(exprs, lanes, loop->extent);
        if (has_tail && !text.overlaps) text.count = "used";
    }
    const char *body = print_body(&text);
    Expr items = expr_integer(exprs, 1), work = expr_integer(exprs, kernel->cost);
    for (int i = 0; i < kernel->count; i++) {
        Expr turns = turns_of(exprs, &kernel->loops[i]);
        if (i < shared_loops(&text))
            items = expr_mul(exprs, items, turns);
        else
            work = expr_mul(exprs, work, turns);
        /* Nothing may run if there is nothing to store. */
        if (i >= shared_loops(&text) && i < kernel->outer)
            items = expr_mul(exprs, items, expr_binary(exprs, EXPR_MIN, turns, expr_integer(exprs, 1)));
    }
    print_add_step(draft, body, text.first, items, work);
}
