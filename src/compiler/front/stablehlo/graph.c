/* Writing the ONNX graph that a StableHLO module becomes. The field numbers are those of onnx.proto. */
#include "compiler/front/arrays/import.h"
#include "compiler/front/onnx/import.h"
#include "compiler/front/stablehlo/translate.h"

enum { ATTRIBUTE_INTEGER = 2, ATTRIBUTE_TEXT = 3, ATTRIBUTE_GRAPH = 5, ATTRIBUTE_INTEGERS = 7 };

Text onnx_no_attributes(const HloCall *call) { return (Text){.arena = call->arena}; }

static Text with_attribute(Text attributes, const char *name, int kind, Text attribute) {
    protobuf_put_string(&attribute, 1, name);
    protobuf_put_integer(&attribute, 20, kind);
    protobuf_put_message(&attributes, 5, attribute);
    return attributes;
}

Text onnx_with_integer(Text attributes, const char *name, int64_t integer) {
    Text own = {.arena = attributes.arena};
    protobuf_put_integer(&own, 3, integer);
    return with_attribute(attributes, name, ATTRIBUTE_INTEGER, own);
}

Text onnx_with_list(Text attributes, const char *name, HloList list) {
    Text own = {.arena = attributes.arena};
    for (int i = 0; i < list.count; i++) protobuf_put_integer(&own, 8, list.at[i]);
    return with_attribute(attributes, name, ATTRIBUTE_INTEGERS, own);
}

Text onnx_with_text(Text attributes, const char *name, const char *text) {
    Text own = {.arena = attributes.arena};
    protobuf_put_string(&own, 4, text);
    return with_attribute(attributes, name, ATTRIBUTE_TEXT, own);
}

Text onnx_with_graph(Text attributes, const char *name, Text graph) {
    Text own = {.arena = attributes.arena};
    protobuf_put_string(&graph, 2, name);
    protobuf_put_message(&own, 6, graph);
    return with_attribute(attributes, name, ATTRIBUTE_GRAPH, own);
}

OnnxName onnx_new_name(HloTranslation *translation) {
    if (translation->names > ONNX_NODE_LIMIT)
        HLO_REFUSE(translation->arena,
                   "the module is too large: with its calls written out it makes more than %d nodes",
                   ONNX_NODE_LIMIT);
    return text_format(translation->arena, "v%zu", translation->names++);
}

static Text node_body(Text attributes, const char *op, const OnnxName *inputs, size_t count) {
    for (size_t i = 0; i < count; i++) protobuf_put_string(&attributes, 1, inputs[i]);
    protobuf_put_string(&attributes, 4, op);
    if (!strcmp(op, "Assert")) protobuf_put_string(&attributes, 7, IMPORT_OWN_DOMAIN);
    return attributes;
}

static void put_node(HloTranslation *translation, Text body, const OnnxName *outputs, size_t count) {
    for (size_t i = 0; i < count; i++) protobuf_put_string(&body, 2, outputs[i]);
    /* Other readers want each node to have a name of its own. */
    bool is_unique = translation->is_potential && count;
    protobuf_put_string(&body, 3,
                        is_unique ? text_format(translation->arena, "%s, %s", translation->place, outputs[0])
                                  : translation->place);
    protobuf_put_message(&translation->nodes, 1, body);
}

void onnx_node_with_outputs(HloTranslation *translation, Text attributes, const char *op,
                            const OnnxName *inputs, size_t input_count, OnnxName *outputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!outputs[i]) outputs[i] = onnx_new_name(translation);
    put_node(translation, node_body(attributes, op, inputs, input_count), outputs, count);
}

/* What is written once is named by its number. */
static bool is_new(HloTranslation *translation, Text content, uint32_t graph, size_t *number) {
    size_t known = translation->written.keys.count, size = content.size;
    protobuf_put_integer(&content, 1000, graph);
    *number = intern(&translation->written, content.bytes, content.size);
    content.bytes[size] = 0;
    if (*number == known) onnx_new_name(translation);
    return *number == known;
}

OnnxName onnx_node(const HloCall *call, Text attributes, const char *op, const OnnxName *inputs,
                   size_t count) {
    HloTranslation *translation = call->translation;
    /* These two came with the latest operator set. */
    if (!strcmp(op, "Expm1") || !strcmp(op, "Log1p")) translation->opset = WIRE_LATEST_OPSET;
    Text body = node_body(attributes, op, inputs, count);
    size_t number;
    bool writes = is_new(translation, body, translation->graph, &number);
    OnnxName name = text_format(call->arena, "n%zu", number);
    if (writes) put_node(translation, body, &name, 1);
    return name;
}

OnnxName onnx_initializer(HloTranslation *translation, const HloType *type, Bytes raw, bool is_weight) {
    Text tensor = {.arena = translation->arena};
    for (int axis = 0; axis < type->rank; axis++) protobuf_put_integer(&tensor, 1, type->dims[axis]);
    protobuf_put_integer(&tensor, 2, type->element);
    protobuf_put_bytes(&tensor, 9, raw);
    size_t number = 0;
    bool writes = is_weight || is_new(translation, tensor, 0, &number);
    OnnxName name = is_weight ? text_format(translation->arena, "constant_%zu", translation->constants++)
                              : text_format(translation->arena, "n%zu", number);
    protobuf_put_string(&tensor, 8, name);
    if (writes) protobuf_put_message(&translation->initializers, 5, tensor);
    return name;
}

static void put_bits(Text *raw, uint64_t bits, size_t width) {
    for (size_t byte = 0; byte < width; byte++)
        protobuf_put_raw(raw, (Bytes){&(char){(char)(bits >> 8 * byte)}, 1});
}

OnnxName onnx_number(const HloCall *call, int64_t element, double number) {
    HloType type = {.element = element};
    union {
        double wide;
        float narrow;
        uint32_t narrow_bits;
        uint64_t bits;
    } entry = {number};
    if (element == ONNX_FLOAT) entry.narrow = (float)number;
    Text raw = {.arena = call->arena};
    put_bits(&raw,
             element == ONNX_FLOAT    ? entry.narrow_bits
             : element == ONNX_DOUBLE ? entry.bits
             : number >= 0x1p63       ? INT64_MAX
                                      : (uint64_t)(int64_t)number,
             wire_type_size(element));
    return onnx_initializer(call->translation, &type, (Bytes){raw.bytes, raw.size}, false);
}

OnnxName onnx_list(const HloCall *call, HloList list) {
    Text raw = {.arena = call->arena};
    for (int i = 0; i < list.count; i++) put_bits(&raw, (uint64_t)list.at[i], sizeof(int64_t));
    return onnx_initializer(call->translation, &(HloType){ONNX_INT64, 1, {list.count}},
                            (Bytes){raw.bytes, raw.size}, false);
}

void onnx_put_port(Text *graph, bool is_output, OnnxName name, const HloType *type,
                   const char *const *sizes) {
    Text empty = {.arena = graph->arena}, shape = empty, tensor = empty, kind = empty, port = empty;
    for (int axis = 0; axis < type->rank; axis++) {
        Text extent = empty;
        if (type->dims[axis] >= 0) protobuf_put_integer(&extent, 1, type->dims[axis]);
        if (type->dims[axis] < 0 && sizes) protobuf_put_string(&extent, 2, sizes[axis]);
        protobuf_put_message(&shape, 1, extent);
    }
    protobuf_put_integer(&tensor, 1, type->element);
    protobuf_put_message(&tensor, 2, shape);
    protobuf_put_message(&kind, 1, tensor);
    protobuf_put_string(&port, 1, name);
    protobuf_put_message(&port, 2, kind);
    protobuf_put_message(graph, is_output ? 12 : 11, port);
}

OnnxName onnx_cast(const HloCall *call, const HloValue *value, int64_t element) {
    return value->type.element == element
               ? value->name
               : ONNX_WITH(call, ONNX_SET(call, "to", element), "Cast", value->name);
}

OnnxName onnx_extent(const HloCall *call, const HloValue *value, int axis) {
    if (value->type.dims[axis] >= 0) return onnx_index(call, value->type.dims[axis]);
    return ONNX(call, "Gather", ONNX(call, "Shape", value->name), onnx_index(call, axis));
}

OnnxName onnx_entry(const HloCall *call, const HloValue *list, int position) {
    int64_t number;
    if (list->type.rank != 1 || position >= list->type.dims[0])
        HLO_REFUSE(call->arena, "a list of sizes is too short");
    if (list->entries && expr_is_integer(call->translation->exprs, list->entries[position], &number))
        return onnx_index(call, number);
    return ONNX(call, "Gather", onnx_cast(call, list, ONNX_INT64), onnx_index(call, position));
}

OnnxName onnx_stack(const HloCall *call, const OnnxName *scalars, int count) {
    OnnxName parts[HLO_MOST_ENTRIES];
    for (int i = 0; i < count; i++) parts[i] = onnx_unsqueeze(call, scalars[i], 1);
    return count ? onnx_node(call, ONNX_SET(call, "axis", 0), "Concat", parts, (size_t)count)
                 : onnx_list(call, (HloList){0});
}

OnnxName onnx_range(const HloCall *call, OnnxName count) {
    return ONNX(call, "Range", onnx_index(call, 0), count, onnx_index(call, 1));
}

OnnxName onnx_unsqueeze(const HloCall *call, OnnxName name, uint32_t axes) {
    HloList list = {0};
    for (int axis = 0; axis < 2 * HLO_RANK; axis++)
        if (axes >> axis & 1) list.at[list.count++] = axis;
    return list.count ? ONNX(call, "Unsqueeze", name, onnx_list(call, list)) : name;
}

OnnxName onnx_transpose(const HloCall *call, OnnxName name, HloList order) {
    int axis = 0;
    while (axis < order.count && order.at[axis] == axis) axis++;
    return axis == order.count
               ? name
               : ONNX_WITH(call, onnx_with_list(onnx_no_attributes(call), "perm", order), "Transpose", name);
}
