/* A sketch is an ONNX graph that is being written, in float32. Its tensors are known by their names. */
#ifndef API_DISTILL_SKETCH_H
#define API_DISTILL_SKETCH_H

#include "compiler/front/onnx/protobuf_write.h"
#include "compiler/front/onnx/wire.h"

typedef const char *Blob; /* The name of a tensor. */

typedef struct {
    Arena *arena;
    Text graph, metadata;
    size_t names; /* How many have been made up. */
} Sketch;

/* A short list of integers, such as a shape. */
typedef struct {
    const int64_t *items;
    size_t count;
} ShortList;
#define SHORT_LIST(...)                                                                                      \
    ((ShortList){(const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))})

/* A node's one attribute: a text, or else an integer. With no name there is none. */
typedef struct {
    const char *name, *text;
    int64_t integer;
} NodeSetting;

Sketch sketch_begin(Arena *arena);
/* Declares an input of shape [rows], or [rows, columns] if there are columns. `rows` names a dynamic size. */
Blob sketch_input(Sketch *sketch, const char *name, OnnxType type, const char *rows, int64_t columns);
/* Makes a tensor of reals, of shape [rows], an output. */
void sketch_output(Sketch *sketch, const char *name, Blob value, const char *rows);
void sketch_metadata(Sketch *sketch, const char *key, const char *value);
/* The bytes of the file. */
Bytes sketch_finish(Sketch *sketch, const char *name);

/* Initializers. A name that is NULL is made up. */
Blob sketch_reals(Sketch *sketch, const char *name, ShortList shape, const double *numbers);
Blob sketch_real(Sketch *sketch, double number);
Blob sketch_integers(Sketch *sketch, ShortList integers);

/* Adds a node with one output. `inputs` ends with NULL. */
Blob sketch_node(Sketch *sketch, const char *operation, NodeSetting setting, const Blob *inputs);
#define NODE_WITH(sketch, operation, setting, ...)                                                           \
    sketch_node(sketch, operation, setting, (const Blob[]){__VA_ARGS__, NULL})
#define NODE(sketch, operation, ...) NODE_WITH(sketch, operation, (NodeSetting){0}, __VA_ARGS__)

#endif
