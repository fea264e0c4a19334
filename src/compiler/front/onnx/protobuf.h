/* Protobuf's wire format, field by field. Every length is checked against what holds it. */
#ifndef COMPILER_FRONT_ONNX_PROTOBUF_H
#define COMPILER_FRONT_ONNX_PROTOBUF_H

#include "base/arena.h"

typedef struct {
    const char *bytes;
    size_t size;
} Bytes;

/* For "%.*s". Long names are cut. */
#define BYTES_TEXT(text) (int)((text).size < 80 ? (text).size : 80), (text).size ? (text).bytes : ""

static inline bool bytes_same(Bytes a, Bytes b) {
    return a.size == b.size && (!a.size || !memcmp(a.bytes, b.bytes, a.size));
}

static inline bool bytes_equal(Bytes text, const char *other) {
    return bytes_same(text, (Bytes){other, strlen(other)});
}

/* A copy that ends with a zero, and holds '?' for any other zero. */
const char *bytes_string(Arena *arena, Bytes text);

enum { PROTOBUF_VARINT = 0, PROTOBUF_FIXED64 = 1, PROTOBUF_DELIMITED = 2, PROTOBUF_FIXED32 = 5 };

typedef struct {
    Arena *arena;
    const char *origin; /* Of the file, for positions in messages. */
    Bytes rest;
    /* The field last read. */
    uint64_t field, integer;
    int encoding;
    Bytes bytes;
} ProtobufReader;

_Noreturn void protobuf_damaged(const ProtobufReader *reader, const char *cause);
uint64_t protobuf_little_endian(const char *bytes, size_t size);
uint64_t protobuf_take_scalar(ProtobufReader *reader, int encoding);
bool protobuf_next(ProtobufReader *reader);
/* The last field read, which must be delimited: as bytes, or as a message. */
Bytes protobuf_bytes(const ProtobufReader *reader);
ProtobufReader protobuf_enter(const ProtobufReader *reader);
/* The whole of the last field read, which began at `start`. */
static inline Bytes protobuf_last_field(const ProtobufReader *reader, const char *start) {
    return (Bytes){start, (size_t)(reader->rest.bytes - start)};
}
/* The last occurrence of a field, or else nothing or the fallback. */
ProtobufReader protobuf_find(ProtobufReader reader, uint64_t field);
int64_t protobuf_find_integer(ProtobufReader reader, uint64_t field, int64_t fallback);

#endif
