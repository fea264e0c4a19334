/* The parts of an ONNX file that gradyn uses, read from protobuf's wire format.
 *
 * The reader checks every length against the file and leaves nested graphs encoded. What it returns
 * points into the file's bytes. */
#ifndef COMPILER_FRONT_ONNX_WIRE_H
#define COMPILER_FRONT_ONNX_WIRE_H

#include "compiler/front/onnx/protobuf.h"

enum { WIRE_FIELD_LIMIT = 4000000, WIRE_NUMBER_LIMIT = 1 << 25 };

typedef LIST(double) Numbers;
typedef LIST(Bytes) Names;

typedef enum {
    ONNX_FLOAT = 1,
    ONNX_UINT8,
    ONNX_INT8,
    ONNX_UINT16,
    ONNX_INT16,
    ONNX_INT32,
    ONNX_INT64,
    ONNX_BOOL = 9,
    ONNX_DOUBLE = 11,
    ONNX_UINT32,
    ONNX_UINT64
} OnnxType;

typedef struct {
    Bytes name;
    int64_t type;
    Numbers dims, numbers;
} OnnxTensor;

typedef struct {
    Bytes name, text;
    Bytes tensor, graph; /* Still encoded. */
    Bytes reference;     /* In a function: the attribute of the call that this one takes its value from. */
    Numbers numbers;     /* Any integers or floats. */
    Names texts;
} OnnxAttribute;

typedef LIST(OnnxAttribute) Attributes;

typedef struct {
    Bytes name, op, domain, overload;
    Names inputs, outputs;
    Attributes attributes;
} OnnxNode;

typedef struct {
    Bytes name;
    int64_t type;
    bool has_shape;
    Numbers dims; /* -1 where the extent is not a number. */
    Names sizes;  /* The name of each extent, where it has one. */
} OnnxPort;

typedef struct {
    Bytes name, bytes;
} OnnxNamed;

typedef struct OnnxFunction OnnxFunction;

/* A model, or as much of one as a nested graph or a function's body has. */
typedef struct {
    int64_t opset; /* 0 if it names none. */
    LIST(OnnxNode) nodes;
    LIST(OnnxPort) inputs, outputs;
    LIST(OnnxNamed) initializers; /* Encoded tensors. */
    LIST(OnnxNamed) metadata;
    LIST(const OnnxFunction *) functions;
} OnnxModel;

struct OnnxFunction {
    Bytes name, domain, overload;
    Attributes defaults;
    OnnxModel body;
};

/* The bytes of one entry, or 0 for a type that gradyn does not have. */
size_t wire_type_size(int64_t type);
OnnxModel wire_read_model(Arena *arena, Bytes file);
/* The model's operator set alone, without reading its graph. */
int64_t wire_read_opset(Arena *arena, Bytes file);
/* The last operator set that the operators were tested against: that of tests/onnx/requirements.txt. */
enum { WIRE_LATEST_OPSET = 29 };
/* `file` is for the positions in messages. */
OnnxModel wire_read_graph(Arena *arena, Bytes file, Bytes bytes);
OnnxTensor wire_read_tensor(Arena *arena, Bytes file, Bytes bytes);

#endif
