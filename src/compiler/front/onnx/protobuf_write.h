/* Writing protobuf's wire format. A message is built in a Text of its own, and then added to its parent. */
#ifndef COMPILER_FRONT_ONNX_PROTOBUF_WRITE_H
#define COMPILER_FRONT_ONNX_PROTOBUF_WRITE_H

#include "base/text.h"
#include "compiler/front/onnx/protobuf.h"

/* Appends bytes as they are, such as fields copied from another message. */
void protobuf_put_raw(Text *message, Bytes bytes);
/* Each appends one field. */
void protobuf_put_integer(Text *message, uint64_t field, int64_t integer);
void protobuf_put_bytes(Text *message, uint64_t field, Bytes bytes);
void protobuf_put_string(Text *message, uint64_t field, const char *string);
void protobuf_put_message(Text *message, uint64_t field, Text child);
/* Packed reals of 4 or 8 bytes each, which is also the form of a tensor's raw data. */
void protobuf_put_reals(Text *message, uint64_t field, const double *numbers, size_t count, size_t size);

#endif
