/* The printer of a loop's inside, which every loop shape and dialect shares.
 *
 * It writes in terms that a dialect's prelude defines: the types `real` and `vec`, `load`, `store`, `splat`
 * and `op_NAME`. The loop shape provides `launch`, `row`, `lane` and, on a domain with a sorted index,
 * `parent`. Only numbers of the IR reach the text, never a name from a model. */
#ifndef EMIT_PRINTER_H
#define EMIT_PRINTER_H

#include "base/text.h"
#include "emit/constants.h"
#include "schedule/order.h"

/* What a language spells in its own way. */
typedef struct {
    const char *const *prelude; /* Texts, up to a NULL. */
    const char *kernel;         /* Before a kernel's name. */
    const char *helper;         /* Before the name of a function that kernels call. */
    const char *global;         /* Before the type of a pointer into a buffer. */
} Dialect;

/* What all kernels of a plan share. */
typedef struct {
    const Dialect *dialect;
    Constants *constants;
    const size_t *table_offsets; /* Among the constants. NULL if every pair is exact. */
} Emitter;

/* Declarations that are made on first use. */
typedef struct {
    Text text;
    Interner made;
} Declarations;

typedef struct Printer Printer;

/* Where loop shapes differ inside the loop. */
typedef struct {
    /* An expression of type `vec` for a node of FORM_READ. */
    const char *(*read)(Printer *printer, Value value);
    /* A statement that stores `operand` for a root, or reduces it into the root. */
    void (*write)(Printer *printer, Text *text, uint32_t root, const char *operand);
} LoopShape;

struct Printer {
    const Emitter *emitter;
    const Schedule *schedule;
    const Kernel *kernel;
    const LoopShape *shape;
    void *loop; /* The shape's own state. */
    Arena *arena;
    Order order;
    Declarations per_call, per_row;
    const char **names;        /* By node: a name that the shape has declared, or NULL for a local. */
    bool *begun;               /* By node: a sum has its first term. */
    const char **accumulators; /* By root. */
};

/* printer.c */

Printer printer_create(const Emitter *emitter, const Schedule *schedule, Arena *arena, uint32_t number);
/* Prints instructions from `first` up to `end`. */
void printer_instructions(Printer *printer, Text *text, size_t first, size_t end);

/* access.c: each adds the declarations that its expression needs */

/* Returns the text so far and starts afresh, for another scope. */
const char *access_take(Printer *printer, Declarations *declarations);
const char *access_index_array(Printer *printer, uint32_t array);
/* The address of a place on a row, at `lane` if the value is wide. */
const char *access_place(Printer *printer, Place place, const char *row, bool wide);
/* The row that an index or key names. */
const char *access_index(Printer *printer, Value index);
/* A node of FORM_READ, or a spline: of type `vec` if it is wide, else `real`. */
const char *access_read(Printer *printer, Value value);
/* The address that a root is stored at or reduced into, from this row. */
const char *access_root(Printer *printer, Root root);
Place access_place_of(const Schedule *schedule, Value value);

#endif
