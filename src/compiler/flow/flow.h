/* A flow: what one thread of a kernel does, as nested statements.
 *
 * A statement that has a type is also a value, which is set once each time that it runs. What is assigned
 * more than once lives in a *cell*, and what is reached through an address in a *region*. The only control is
 * `if` and `while`, so a flow can be run backwards by walking it backwards. docs/architecture.md has the
 * passes. */
#ifndef COMPILER_FLOW_FLOW_H
#define COMPILER_FLOW_FLOW_H

#include "base/arena.h"
#include "plan/grid.h"

typedef enum {
    FLOW_VOID,
    FLOW_BOOL,
    FLOW_I8,
    FLOW_I16,
    FLOW_I32,
    FLOW_I64,
    FLOW_F32,
    FLOW_F64,
    FLOW_POINTER /* A region's tag times 2^40, plus an offset in bytes. flow_bind removes these. */
} FlowType;

enum { FLOW_TAG_SHIFT = 40, FLOW_MOST_STATEMENTS = 4000000 };

static inline bool flow_is_real(FlowType type) { return type == FLOW_F32 || type == FLOW_F64; }
static inline uint32_t flow_size(FlowType type) { return (uint32_t) "\0\1\1\2\4\10\4\10\10"[type]; }

typedef enum {
#define MATH(name, arity) FLOW_MATH_##name,
#include "compiler/flow/math.def"
    FLOW_MATH_COUNT
} FlowMath;

typedef struct {
    const char *name;
    int arity;
} FlowMathInfo;

extern const FlowMathInfo flow_maths[FLOW_MATH_COUNT];

/* `subject` is a cell, a region, a FlowMath or a FlowIndex. */
typedef enum {
    /* These two stand in no body. */
    DO_CONSTANT,
    DO_INDEX,
    /* Pure. Integers are signed unless the name says otherwise. */
    DO_ADD,
    DO_SUBTRACT,
    DO_MULTIPLY,
    DO_SCALE, /* A product of reals that is 0 if the first factor is, even if the second is NaN. */
    DO_DIVIDE,
    DO_DIVIDE_UNSIGNED,
    DO_REMAINDER,
    DO_REMAINDER_UNSIGNED,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_SHIFT_LEFT,
    DO_SHIFT_RIGHT,
    DO_SHIFT_RIGHT_UNSIGNED,
    DO_EQUAL,
    DO_LESS,
    DO_AT_MOST,
    DO_LESS_UNSIGNED,
    DO_AT_MOST_UNSIGNED,
    DO_NEGATE,
    DO_SELECT,
    DO_CONVERT,
    DO_CONVERT_UNSIGNED,
    DO_REINTERPRET,
    DO_OFFSET, /* (pointer, bytes) */
    DO_MATH,
    /* An address is a pointer before flow_bind, and then an offset into the region `subject`. */
    DO_GET,
    DO_SET,
    DO_LOAD,
    DO_STORE,  /* (address, value) */
    DO_ATOMIC, /* (address, value, expected). `integer` is a FlowAtomic. It has a type if its result is used.
                */
    DO_COPY,   /* (to, from, bytes). flow_bind removes this and the next. */
    DO_CLEAR,  /* (to, NULL, bytes) */
    DO_IF,     /* (condition), with two bodies. */
    DO_WHILE,  /* (condition). The first body only computes the condition, and the second is the loop's. */
    DO_TRAP,
    /* Threads wait for each other here. A mask names the lanes of the warp that take part. */
    DO_BARRIER,
    DO_WARP_BARRIER, /* (mask) */
    DO_BALLOT,       /* (mask, condition) */
    DO_SHUFFLE,      /* (mask, value, lane): the value of that lane. */
    DO_UNSHUFFLE     /* (mask, value, lane): the sum of the values of the lanes that name this one. */
} FlowAction;

static inline bool flow_is_pure(FlowAction action) { return action <= DO_MATH; }
static inline bool flow_is_access(FlowAction action) { return action >= DO_LOAD && action <= DO_ATOMIC; }
static inline bool flow_is_wait(FlowAction action) { return action >= DO_BARRIER; }
static inline bool flow_is_division(FlowAction action) {
    return action >= DO_DIVIDE && action <= DO_REMAINDER_UNSIGNED;
}

/* Each has three axes, which follow it. */
typedef enum { INDEX_THREAD = 0, INDEX_BLOCK = 3, INDEX_BLOCK_SIZE = 6, INDEX_GRID_SIZE = 9 } FlowIndex;

/* All but the first are for integers. */
typedef enum {
    ATOMIC_ADD,
    ATOMIC_MIN,
    ATOMIC_MAX,
    ATOMIC_MIN_UNSIGNED,
    ATOMIC_MAX_UNSIGNED,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCHANGE,
    ATOMIC_EXCHANGE_IF,
    ATOMIC_INCREMENT,
    ATOMIC_DECREMENT,
    ATOMIC_KINDS
} FlowAtomic;

typedef struct {
    uint32_t offset;
    FlowType type;
    uint32_t tag, tags; /* Of a pointer in an argument: its own, and how many follow in the same array. */
} FlowPiece;

/* The scalars in one element of an array, by offset. */
typedef struct {
    uint32_t size;
    LIST(FlowPiece) pieces;
} FlowLayout;

/* The type of all pieces, or FLOW_VOID if they differ or leave gaps. */
FlowType flow_uniform_type(const FlowLayout *layout);

typedef struct Statement Statement;
typedef LIST(Statement *) FlowBody;

struct Statement {
    FlowAction action;
    FlowType type;
    uint32_t id, subject;
    uint32_t place; /* A line of the preprocessed text. */
    uint32_t key;   /* Pairs a store to a tape with the loads that read it back. */
    bool no_wrap;   /* Signed overflow is undefined here. */
    bool guarded;   /* It may fail depending on real data, so every run checks it. */
    bool blind;     /* It moves bytes of unknown type. */
    bool live;
    Statement *args[3];
    int64_t integer; /* Sign-extended; a boolean is 0 or 1. */
    double real;
    const FlowLayout *hints[2]; /* Of a copy: the types that its two ends were declared with, or NULL. */
    FlowBody bodies[2];
    uint64_t *live_cells; /* Of a wait, as flow_prune found them: a bit for each cell that is read later. */
    Statement *copy;      /* What a pass has made of it. */
};

typedef enum {
    REGION_ARRAY,  /* The caller's: behind a pointer parameter, or a variable of the file. */
    REGION_VALUE,  /* A parameter that is passed by value. */
    REGION_TABLE,  /* Constants. */
    REGION_SHARED, /* A block's. */
    REGION_LOCAL,  /* A thread's. */
    REGION_TAPE    /* A thread's, for the reverse pass. The runtime makes it as long as it has to be. */
} FlowRegionKind;

typedef struct {
    FlowRegionKind kind;
    const char *name;
    const FlowLayout *layout; /* NULL for the shared memory whose size a launch gives. */
    size_t bytes;             /* 0 if only a call knows. */
    const char *data;         /* Of a table. */
    /* An array of pointers in a struct is one region with several *members*, and a tag for each. */
    uint32_t tag, members;
    uint32_t buffer; /* The caller's array, or the first member's, among those of the kernel. */
    GridPlane plane;
    bool is_output; /* Stores to it are wanted even if nothing reads them. */
    bool varies;    /* It depends on what is differentiated by. */
    /* As flow_prune found it. */
    bool loaded, stored, added;
} FlowRegion;

typedef struct {
    Arena *arena;
    FlowBody body;
    FlowBody *at;   /* Where statements are appended. */
    uint32_t place; /* Of those statements. */
    uint32_t count, keys, tags;
    LIST(FlowType) cells;
    LIST(FlowRegion) regions;
    /* Words a refusal, and does not return. */
    void (*refuse)(const void *context, uint32_t place, const char *cause);
    const void *context;
} Flow;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `statement`
#define FLOW_EACH(statement, body)                                                                           \
    for (Statement **at_##statement = (body).items, *statement;                                              \
         (body).count && at_##statement < (body).items + (body).count && (statement = *at_##statement);      \
         at_##statement++)
// NOLINTEND(bugprone-macro-parentheses)

/* build.c */

_Noreturn void flow_refuse(const Flow *flow, uint32_t place, const char *format, ...) PRINTF_LIKE(3, 4);
uint32_t flow_cell(Flow *flow, FlowType type);
uint32_t flow_region(Flow *flow, FlowRegion region);
/* A pointer to a region's start. */
Statement *flow_address(Flow *flow, uint32_t region);
/* The tag of a pointer. What is left over is its offset. */
static inline int64_t flow_tag_of(int64_t pointer) { return ((pointer >> (FLOW_TAG_SHIFT - 1)) + 1) >> 1; }
static inline int64_t flow_offset_of(int64_t pointer) {
    return (int64_t)((uint64_t)pointer - ((uint64_t)flow_tag_of(pointer) << FLOW_TAG_SHIFT));
}

Statement *flow_integer(Flow *flow, FlowType type, int64_t number);
Statement *flow_real(Flow *flow, FlowType type, double number);
/* The constant that these bytes are. */
Statement *flow_decode(Flow *flow, FlowType type, const void *bytes);
/* Appends a statement, unless it folds to a value that is there already. */
Statement *flow_add(Flow *flow, Statement statement);
/* The type follows from the action and the operands. */
Statement *flow_binary(Flow *flow, FlowAction action, Statement *a, Statement *b);
Statement *flow_cast(Flow *flow, FlowAction action, FlowType type, Statement *a);
Statement *flow_select(Flow *flow, Statement *condition, Statement *yes, Statement *no);
Statement *flow_not(Flow *flow, Statement *condition);
Statement *flow_math(Flow *flow, FlowMath function, Statement *a, Statement *b);
Statement *flow_get(Flow *flow, uint32_t cell);
void flow_set(Flow *flow, uint32_t cell, Statement *value);
/* Adds a constant to an integer. */
Statement *flow_step(Flow *flow, Statement *value, int64_t step);

/* An `if` or a `while` that is being built. */
typedef struct {
    Statement *statement;
    FlowBody *outside;
} FlowScope;

/* Statements then go to the first body. A loop's condition is NULL until flow_begin_turn. */
FlowScope flow_open(Flow *flow, FlowAction action, Statement *condition);
void flow_else(Flow *flow, FlowScope scope);
void flow_begin_turn(Flow *flow, FlowScope scope, Statement *condition);
void flow_close(Flow *flow, FlowScope scope);

/* A pass takes the old body, and appends copies of its statements. */
FlowBody flow_restart(Flow *flow);
static inline Statement *flow_copy_of(Statement *old) {
    return !old || old->action <= DO_INDEX ? old : old->copy;
}
/* The old statement with the copies of its operands, ready for flow_add. */
Statement flow_translate(Flow *flow, const Statement *old);
typedef Statement *(*FlowRewrite)(void *context, Statement *old);
/* Copies the control, and has `rewrite` append what each other statement becomes. */
void flow_rewrite(Flow *flow, FlowBody body, FlowRewrite rewrite, void *context);
/* Visits each statement before those in its bodies. */
void flow_visit(FlowBody body, void (*visit)(void *context, Statement *statement), void *context);

/* simplify.c */

/* Folds constants, and replaces the reading of a cell by the value that it is known to hold. With `unroll`,
 * short loops of constant length that index a thread's arrays are unrolled. Returns whether any was. */
bool flow_simplify(Flow *flow, bool unroll);

/* prune.c */

/* Removes what no output depends on, and notes how regions are used. Returns which keys are still loaded. */
bool *flow_prune(Flow *flow);

/* pointers.c */

typedef struct {
    const uint32_t *regions; /* Ascending. */
    size_t count;
} FlowTargets;

typedef struct FlowPointers FlowPointers;

FlowPointers *flow_trace(Flow *flow);
/* The regions that a pointer may point into. */
FlowTargets flow_targets(const FlowPointers *pointers, const Statement *pointer);

/* bind.c */

/* Turns what it can of the local regions into cells, and gives every other access its region. */
void flow_bind(Flow *flow);
/* Computes floats as doubles. Memory keeps its types. */
void flow_widen(Flow *flow);

/* steering.c */

typedef struct {
    bool has_guards;
    bool by_reals;        /* Real data decide where threads write, or whether they meet at a barrier. */
    bool writes_integers; /* Real data decide an integer that the caller's arrays get. */
} FlowSteering;

/* Sets `guarded` on the statements of a bound flow. */
FlowSteering flow_steer(Flow *flow);
/* Where an offset falls within an element of that size, or -1 if that is not known. For an index into a
 * member that is an array, it gives the place of index 0, which is not exact. */
int64_t flow_place_in_element(const Statement *offset, int64_t size, bool *is_exact);
/* Whether an access is known to meet a member that is declared an integer, in an array of mixed structs. */
bool flow_meets_integer(const Flow *flow, const Statement *access);

/* activity.c */

typedef struct {
    bool *values, *cells; /* By id, and by number. */
} FlowActivity;

/* Finds what depends on the regions that vary, and marks the further ones that do. Refuses a flow whose
 * derivative would be lost on the way. */
FlowActivity flow_find_activity(Flow *flow);
/* Adds a region like each one that varies, on a further plane. Returns their numbers, by the old ones. */
uint32_t *flow_add_shadows(Flow *flow, GridPlane plane);

/* rules.c */

/* `seed` times the slope of a pure statement by one of its operands, or NULL if that is 0. `result` and
 * `args` are the values to use for it and for its operands. The slope of a conversion is left in the seed's
 * type. */
Statement *flow_slope(Flow *flow, const Statement *statement, int by, Statement *seed, Statement *result,
                      Statement *const args[3]);

/* forward.c and reverse.c. The regions of the caller that vary get shadows, which are outputs. */

void flow_forward(Flow *flow);
void flow_reverse(Flow *flow);

#endif
