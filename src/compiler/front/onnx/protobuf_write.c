/* Writing protobuf's wire format. */
#include "compiler/front/onnx/protobuf_write.h"

static char *extend(Text *message, size_t size) {
    message->bytes =
        arena_grow(message->arena, message->bytes, &message->capacity, message->size + size + 1, 1);
    message->size += size;
    message->bytes[message->size] = 0;
    return message->bytes + message->size - size;
}

static void put_varint(Text *message, uint64_t value) {
    for (; value > 0x7f; value >>= 7) *extend(message, 1) = (char)((value & 0x7f) | 0x80);
    *extend(message, 1) = (char)value;
}

/* Returns the room for the field's content. */
static char *put_delimited(Text *message, uint64_t field, size_t size) {
    put_varint(message, field << 3 | PROTOBUF_DELIMITED);
    put_varint(message, size);
    return extend(message, size);
}

void protobuf_put_raw(Text *message, Bytes bytes) {
    if (bytes.size) memcpy(extend(message, bytes.size), bytes.bytes, bytes.size);
}

void protobuf_put_integer(Text *message, uint64_t field, int64_t integer) {
    put_varint(message, field << 3 | PROTOBUF_VARINT);
    put_varint(message, (uint64_t)integer);
}

void protobuf_put_bytes(Text *message, uint64_t field, Bytes bytes) {
    char *room = put_delimited(message, field, bytes.size);
    if (bytes.size) memcpy(room, bytes.bytes, bytes.size);
}

void protobuf_put_string(Text *message, uint64_t field, const char *string) {
    protobuf_put_bytes(message, field, (Bytes){string, strlen(string)});
}

void protobuf_put_message(Text *message, uint64_t field, Text child) {
    protobuf_put_bytes(message, field, (Bytes){child.bytes, child.size});
}

void protobuf_put_reals(Text *message, uint64_t field, const double *numbers, size_t count, size_t size) {
    char *room = put_delimited(message, field, count * size);
    for (size_t i = 0; i < count; i++) {
        union {
            double number;
            uint64_t bits;
        } wide = {numbers[i]};
        union {
            float number;
            uint32_t bits;
        } narrow = {size == sizeof(float) ? (float)numbers[i] : 0};
        uint64_t bits = size == sizeof(float) ? narrow.bits : wide.bits;
        for (size_t byte = 0; byte < size; byte++) *room++ = (char)(bits >> 8 * byte);
    }
}
