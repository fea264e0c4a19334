/* The file of a compiled model: a plan, what it was built for, and its source. docs/compiled-models.md
 * gives the layout, which every later release must still open. */
#ifndef PLAN_COMPILED_H
#define PLAN_COMPILED_H

#include <stdbool.h>

#include "base/files.h"

enum { COMPILED_FORMAT = 1 };

/* Protobuf's own limit, which serves for compiled models too. */
#define LARGEST_MODEL ((size_t)2 << 30)

typedef struct {
    gradyn_precision precision;
    bool exact;
    const char *release, *build_id;
    const char *device, *arch;
    const char *features; /* The instruction set extensions that code for a CPU may use. */
    FilePart plan;        /* Only the build that wrote it knows its layout. It is not aligned. */
    FilePart source;      /* The ONNX file. */
} Compiled;

/* Whether the bytes begin as a compiled model does, whole or not. */
bool compiled_recognise(const void *bytes, size_t size);

/* Checks a recognised file, and points `compiled` into it. `name` appears in messages. */
gradyn_status compiled_open(const char *name, const void *file, size_t size, Compiled *compiled,
                            gradyn_error *error);

/* Fails if compiled_write could not begin, and changes nothing. */
gradyn_status compiled_check_path(const char *path, gradyn_error *error);

/* A file appears whole, or the old one stays. It keeps the old one's permissions and the links to it.
 * Devices and pipes are written in place. */
gradyn_status compiled_write(const char *path, const Compiled *compiled, gradyn_error *error);

#endif
