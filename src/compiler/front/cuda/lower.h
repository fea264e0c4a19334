/* Lowers syntax trees to the IR by symbolic execution: the code runs once, on IR values in place of
 * numbers.
 *
 * The IR has no control flow, because it must be differentiated. So calls are inlined, loops with constant
 * bounds are unrolled, and both arms of a branch run under a predicate (the "mask") and are merged by
 * selects. A loop with computed bounds becomes a "domain": its body is lowered once, for all iterations at
 * once. Domains are numbered by depth of nesting.
 *
 * Memory is promoted to SSA values as it is met. A "scalar" is one promoted location: a local variable, an
 * element of a local array, or a "cached" element of an array parameter, which is stored once at the end. */
#ifndef COMPILER_FRONT_CUDA_LOWER_H
#define COMPILER_FRONT_CUDA_LOWER_H

#include <setjmp.h>

#include "compiler/front/cuda/lang.h"
#include "compiler/front/cuda/syntax.h"

/* What a pointer points into: an array parameter, a run of local scalars, or a constant table. */
typedef struct {
    const char *name;
    bool is_parameter, is_constant;
    uint32_t number; /* The parameter's number, or that of the first local scalar. */
    size_t size;
    const Value *table;
    bool is_by_atom; /* It passes between the kernels of a potential, and the one scalar is the thread's
                        element. */
} Object;

/* The value of an expression. With an `object` it is a pointer, `value` is its offset in elements, and
 * `extents` are those of the array that it points to, if any. */
typedef struct {
    gradyn_type type;
    Value value;
    const Object *object;
    bool constant;
    uint32_t rank;
    const size_t *extents;
} Rvalue;

/* A place that can be read or assigned to. Reading an array gives its address, as in C. */
typedef struct {
    Rvalue address;
    Rvalue *target; /* For a pointer variable: its type and object. Only the offset is a scalar. */
    bool is_array;
} Lvalue;

typedef struct {
    const char *name;
    Lvalue place;
} NamedLvalue;

/* What one scalar holds on one path. */
typedef struct {
    Value value;            /* Absent until it is set. */
    Value delta;            /* What this iteration adds, if the scalar belongs to an outer loop. */
    Value written, touched; /* For a cached element: predicates. Absent means false. */
    uint32_t domain;        /* The depth of the loop that set it last. */
    const Token *lost;      /* Where a finished loop set it; reading it is then an error. */
} Scalar;

typedef LIST(Scalar) ScalarList;

/* Everything that differs from one path through the code to another. */
typedef struct {
    ScalarList locals, cache;
    Value mask; /* Whether this path is taken, within the current iteration. */
} PathState;

typedef struct {
    bool is_cached;
    uint32_t number;
} ScalarName;

/* An element of an array parameter that a thread keeps in a scalar, so that its reads see its writes. */
typedef struct {
    uint32_t parameter;
    Value index, safe, loop;
    const Token *read, *stored; /* The first read and store, for messages; or NULL. */
    bool closed;                /* Its loop has ended, and `last` is what it finally held. */
    Scalar last;
} CachedElement;

typedef enum { USED_READ, USED_ADD, USED_SET } UseKind;

/* A use, inside a loop, of a scalar from outside it. These reveal dependences between iterations. */
typedef struct {
    ScalarName scalar;
    UseKind kind;
    uint32_t domain;
    const Token *token;
    gradyn_type type; /* The scalar's type, for USED_ADD. */
} Use;

/* The function being inlined, with the labels (see Landing) that its jumps go to. */
typedef struct {
    uint32_t to_return, to_break, to_continue;
    uint32_t domain;       /* The depth of the loop that the call is in. */
    size_t first_variable; /* Variables before this one are the caller's, and out of scope. */
    Spelled result;
} CallFrame;

/* A path that has jumped, set aside until lowering reaches its target. */
typedef struct {
    uint32_t target;
    PathState state;
    Rvalue result;
} Exit;

typedef struct Caller {
    const Syntax *function;
    const struct Caller *caller;
} Caller;

enum { LAUNCH_THREAD, LAUNCH_BLOCK, LAUNCH_BLOCK_SIZE, LAUNCH_BLOCKS, LAUNCH_VARIABLES };

typedef struct {
    Unit *unit;
    Nest *nest;
    Graph *graph;
    Arena *arena;
    const Contract *contract; /* NULL unless the kernel is a potential. */
    bool promote;
    bool needs_wide; /* A double has been met, so the kernel must be lowered in float64. */
    /* threadIdx.x and its kin are symbols that must cancel out, since gradyn chooses the block size
     * itself. Their first uses are kept for the message if they do not. */
    Value launch[LAUNCH_VARIABLES];
    const Token *launch_uses[LAUNCH_VARIABLES];

    Value loop;
    PathState state;
    CallFrame frame;
    const Caller *caller;
    LIST(NamedLvalue) variables;
    Lvalue *file_places;  /* File-scope constants by item, lowered on first use. */
    LIST(Rvalue) between; /* The arrays that pass between the kernels of a potential. */
    LIST(CachedElement) cache;
    Interner cache_keys;
    LIST(uint32_t) newest_cached; /* For each interned (parameter, index), its entry in `cache`. */
    LIST(Use) uses;
    LIST(Exit) exits;
    const Token *first_adds[NEST_MOST_PARAMETERS];
    bool updated[NEST_MOST_PARAMETERS]; /* Whether a cached element needs what the array held before. */
    /* While `x = x + a` is lowered as `x += a`, this is the right-hand x, which reads as zero. */
    const Syntax *omitted;
    gradyn_type omitted_type;
    uint32_t targets, nesting;
    size_t work;
    jmp_buf *retreat; /* While a loop is tried as a domain, a refusal jumps here to unroll it. */
} Lowerer;

static inline Site lower_site(const Lowerer *lowering) { return (Site){lowering->graph, lowering->loop}; }
static inline uint32_t lower_domain(const Lowerer *lowering) {
    return ir_loop_domain(lowering->graph, lowering->loop);
}
static inline Value lower_number(const Lowerer *lowering, double number) {
    return ir_number(lowering->graph, number);
}
static inline Rvalue lower_int(const Lowerer *lowering, double number) {
    return (Rvalue){GRADYN_TYPE_INT32, .value = lower_number(lowering, number)};
}
static inline bool lower_is_dead(const Lowerer *lowering) {
    return ir_is_zero(lowering->graph, lowering->state.mask);
}

/* state.c */

_Noreturn void lower_refuse(const Lowerer *lowering, const Token *token, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Counts work against a limit, which stops a kernel that would unroll for ever. */
void lower_charge(Lowerer *lowering, const Token *token, size_t work);
/* Counts a level of recursion, to bound the stack. The caller decrements `nesting` when it is done. */
void lower_descend(Lowerer *lowering, const Token *token);
uint32_t lower_add_fault(const Lowerer *lowering, FaultKind kind, const Token *token, uint32_t parameter);
/* Emits a run-time check: the call fails if `bad` holds on this path. */
void lower_check(const Lowerer *lowering, Value bad, FaultKind kind, const Token *token, uint32_t parameter);
PathState state_copy(Lowerer *lowering, const Token *token);
Scalar *state_scalar(const Lowerer *lowering, PathState *state, ScalarName name);

typedef struct {
    Value condition, mask;
    PathState other;
} Fork;

/* A branch: call fork_begin, lower the true arm, call fork_else, lower the false arm, and call fork_end. */
Fork fork_begin(Lowerer *lowering, Value condition, const Token *token);
void fork_else(Lowerer *lowering, Fork *fork);
void fork_end(Lowerer *lowering, const Fork *fork);

/* A label at the end of a statement, for return, break or continue. It is opened before the statement. */
typedef struct {
    uint32_t target;
    size_t exits;
    Value mask;
} Landing;

Landing landing_open(Lowerer *lowering);
void landing_jump(Lowerer *lowering, uint32_t target, Rvalue result, const Token *token);
/* Merges the paths that have jumped to the label into the current one, and returns what they returned. */
Rvalue landing_close(Lowerer *lowering, Landing landing, const Token *token);

/* types.c */

uint32_t type_bits(gradyn_type type);
bool type_is_signed(gradyn_type type);
gradyn_type type_common(gradyn_type a, gradyn_type b);
Rvalue lower_literal(const Lowerer *lowering, const Token *token);
/* Returns the operand, or refuses it if it is a pointer or void. */
Rvalue lower_need_number(const Lowerer *lowering, Rvalue operand, const Token *token);
Rvalue lower_convert(Lowerer *lowering, Rvalue operand, gradyn_type type, const Token *token);
Value lower_truth(Lowerer *lowering, Rvalue operand, const Token *token);
/* The first converts an argument of a floating-point operation. The second rounds or wraps a result to its
 * C type. */
Value lower_real(Lowerer *lowering, Rvalue operand, gradyn_type type, const Token *token);
Rvalue lower_rounded(Lowerer *lowering, Value value, gradyn_type type);
/* An integer as an index. Its 32-bit wrap-around is dropped, which changes no index that is in range. */
Value lower_offset(Lowerer *lowering, Rvalue operand, const Token *token);
/* Selects between two numbers, or two pointers into the same object. */
Rvalue lower_choose(Lowerer *lowering, Value truth, Rvalue yes, Rvalue no, const Token *token);

/* operators.c */

/* Any binary operator except &&, || and the comma. */
Rvalue lower_binary(Lowerer *lowering, const char *mark, Rvalue a, Rvalue b, const Token *token);

/* library.c */

Rvalue lower_library_call(Lowerer *lowering, const Token *name, const Rvalue *arguments, size_t count);

/* places.c */

Rvalue scalar_read(Lowerer *lowering, ScalarName name, gradyn_type type, const Token *token);
void scalar_set(Lowerer *lowering, ScalarName name, Value value, const Token *token);
void scalar_add(Lowerer *lowering, ScalarName name, gradyn_type type, Rvalue addend, const Token *token);

Rvalue place_read(Lowerer *lowering, Lvalue place, const Token *token);
/* Returns the value after conversion to the place's type, which is the value of an assignment. */
Rvalue place_set(Lowerer *lowering, Lvalue place, Rvalue operand, const Token *token);
void place_add(Lowerer *lowering, Lvalue place, Rvalue addend, const Token *token);

/* arrays.c: reading, setting and adding to the elements of array parameters */

Value array_initial(Lowerer *lowering, const CachedElement *cached);
Rvalue array_read(Lowerer *lowering, Rvalue address, const Token *token);
void array_set(Lowerer *lowering, Rvalue address, Value value, const Token *token);
void array_add(Lowerer *lowering, Rvalue address, Rvalue addend, bool atomic, const Token *token);
/* Records the final contents of the current loop's cached elements, from number `first` on. */
void array_close_cache(Lowerer *lowering, size_t first);

/* races.c */

/* Emits the stores of the cached elements. Refuses a certain race, and adds checks for a possible one. */
void lower_finish_arrays(Lowerer *lowering);

/* contract.c */

Contract contract_read(const Unit *unit);
/* GIVEN_BY_CALLER stands for an array between kernels, which contract_between finds or makes. */
Given contract_match(const Lowerer *lowering, const Syntax *parameter);
Rvalue contract_between(Lowerer *lowering, const Syntax *parameter);
/* The predicate that this thread of a potential may use the index. */
Value contract_allows(Lowerer *lowering, uint32_t parameter, Value index, const Token *token);
Value contract_load(Lowerer *lowering, uint32_t parameter, Value index, Value safe);

/* expressions.c */

Rvalue lower_expression(Lowerer *lowering, const Syntax *tree);
Lvalue lower_place(Lowerer *lowering, const Syntax *tree);
/* Lowers an expression whose value is not used. */
void lower_discard(Lowerer *lowering, const Syntax *tree);

/* variables.c */

/* NULL if no such variable is in scope. */
const NamedLvalue *variable_find(const Lowerer *lowering, const char *name);
Lvalue variable_of_file(Lowerer *lowering, const Token *name);
void variable_declare(Lowerer *lowering, const Syntax *declarator);
/* Declares a function's parameter with its argument: a value, or for a reference a place. */
void variable_bind(Lowerer *lowering, const Syntax *declarator, Rvalue argument, const Lvalue *referred);

/* statements.c */

/* How many variables and scalars there were when a block began; later ones end with it. */
typedef struct {
    size_t variables, locals;
} BlockScope;

static inline BlockScope scope_open(const Lowerer *lowering) {
    return (BlockScope){lowering->variables.count, lowering->state.locals.count};
}

static inline void scope_close(Lowerer *lowering, BlockScope scope) {
    lowering->variables.count = scope.variables;
    lowering->state.locals.count = scope.locals;
}

/* `tree` may be NULL. lower_scoped gives it a scope of its own, as the body of an `if` or `for` has. */
void lower_statement(Lowerer *lowering, const Syntax *tree);
void lower_scoped(Lowerer *lowering, const Syntax *tree);
/* Runs a function's body, whose parameters are the variables from `first_variable` on. */
Rvalue lower_body(Lowerer *lowering, const Syntax *function, size_t first_variable);
Rvalue lower_call(Lowerer *lowering, const Syntax *call);

/* loops.c */

void lower_for(Lowerer *lowering, const Syntax *tree);

#endif
