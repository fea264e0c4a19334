/* The buffers of a kernel's parameters and variables, from the debug records of their types. */
#include "base/text.h"
#include "compiler/front/llvm/lower.h"

/* One buffer's element, as it is being taken apart. */
typedef struct {
    LlvmLowerer *lowerer;
    KernelBuffer buffer;
    FlowLayout *layout;
    bool takes_pointers;
    size_t budget;
} ElementSplit;

static bool has_tag(const LlvmLowerer *lowerer, LlvmAt type, const char *tag) {
    LlvmAt found = llvm_field(lowerer->module, type, "tag");
    return found && !strncmp(found->text, "DW_TAG_", 7) && !strcmp(found->text + 7, tag);
}

static LlvmAt base_of(const LlvmLowerer *lowerer, LlvmAt type) {
    return llvm_field(lowerer->module, type, "baseType");
}

static LlvmAt unqualified(const LlvmLowerer *lowerer, LlvmAt type) {
    static const char *const wrappers[] = {"typedef", "const_type", "volatile_type", "restrict_type",
                                           "enumeration_type"};
    for (size_t i = 0, depth = 0; i < COUNT_OF(wrappers) && depth < LLVM_DEEPEST;) {
        if (!has_tag(lowerer, type, wrappers[i++])) continue;
        type = base_of(lowerer, type);
        i = 0;
        depth++;
    }
    return type;
}

bool llvm_is_pointer(const LlvmLowerer *lowerer, LlvmAt type) {
    type = unqualified(lowerer, type);
    return has_tag(lowerer, type, "pointer_type") || has_tag(lowerer, type, "reference_type");
}

static size_t bytes_in(const LlvmLowerer *lowerer, LlvmAt record, const char *field) {
    uint64_t bytes = (uint64_t)llvm_number_field(lowerer->module, record, field) / 8;
    if (bytes > LLVM_LARGEST_TYPE) llvm_unexpected(lowerer->module, record);
    return bytes;
}

static size_t size_of(const LlvmLowerer *lowerer, LlvmAt type) {
    return llvm_is_pointer(lowerer, type) ? 8 : bytes_in(lowerer, unqualified(lowerer, type), "size");
}

/* The type of the elements, through any number of axes. */
static LlvmAt element_of(const LlvmLowerer *lowerer, LlvmAt type) {
    type = unqualified(lowerer, type);
    for (int depth = 0; depth < LLVM_DEEPEST && has_tag(lowerer, type, "array_type"); depth++)
        type = unqualified(lowerer, base_of(lowerer, type));
    return type;
}

const char *llvm_name_of(const LlvmLowerer *lowerer, LlvmAt record) {
    LlvmAt name = llvm_field(lowerer->module, record, "name");
    if (!name || name->kind != LLVM_STRING || strlen(name->text) < 3) return NULL;
    return text_format(lowerer->flow->arena, "%.*s", (int)strlen(name->text) - 2, name->text + 1);
}

static _Noreturn void refuse_member(const ElementSplit *split, const char *path, const char *cause) {
    Flow *flow = split->lowerer->flow;
    flow_refuse(flow, flow->place, "'%.80s%.80s' %s", split->buffer.name, path, cause);
}

static void add_scalar(ElementSplit *split, const char *path, const char *encoding, size_t size,
                       size_t offset) {
    static const gradyn_type integers[][2] = {[1] = {GRADYN_TYPE_INT8, GRADYN_TYPE_UINT8},
                                              [2] = {GRADYN_TYPE_INT16, GRADYN_TYPE_UINT16},
                                              [4] = {GRADYN_TYPE_INT32, GRADYN_TYPE_UINT32},
                                              [8] = {GRADYN_TYPE_INT64, GRADYN_TYPE_UINT64}};
    Arena *arena = split->lowerer->flow->arena;
    bool is_real = strstr(encoding, "float");
    if (size > 8 || !integers[size][0] || (is_real && size < 4) || strstr(encoding, "complex") ||
        offset + size > split->layout->size)
        refuse_member(split, path, "has a type that is not supported");
    gradyn_type type = is_real ? (size == 4 ? GRADYN_TYPE_FLOAT32 : GRADYN_TYPE_FLOAT64)
                       : size == 1 && strstr(encoding, "boolean")
                           ? GRADYN_TYPE_BOOL
                           : integers[size][!!strstr(encoding, "unsigned")];
    FlowType scalar = is_real ? FLOW_F32 : FLOW_I8;
    while (flow_size(scalar) != size) scalar++;
    PUSH(arena, split->layout->pieces, (FlowPiece){(uint32_t)offset, .type = scalar});
    size_t at = split->buffer.fields.count;
    while (at && strcmp(split->buffer.fields.items[at - 1].name, path) != 0) at--;
    if (at && split->buffer.fields.items[at - 1].type != type)
        refuse_member(split, path, "names two members");
    if (!at) PUSH(arena, split->buffer.fields, (KernelField){path, .type = type});
    KernelField *field = &split->buffer.fields.items[(at ? at : split->buffer.fields.count) - 1];
    PUSH(arena, field->offsets, (uint32_t)offset);
}

static uint32_t declare_array(LlvmLowerer *lowerer, KernelBuffer buffer, LlvmAt element, uint32_t members);

/* A pointer, or an array of them, which is one region with a buffer for each. */
static void add_pointers(ElementSplit *split, const char *path, LlvmAt type, size_t offset) {
    LlvmLowerer *lowerer = split->lowerer;
    Flow *flow = lowerer->flow;
    uint32_t count = (uint32_t)(size_of(lowerer, type) / 8);
    if (!count) return;
    if (count >= split->budget || offset + 8 * (size_t)count > split->layout->size)
        refuse_member(split, path, "is too large");
    split->budget -= count;
    LlvmAt target = element_of(lowerer, base_of(lowerer, element_of(lowerer, type)));
    uint32_t tag = 0;
    /* What the caller cannot give is null. */
    if (split->takes_pointers && !llvm_is_pointer(lowerer, target) && (!target || size_of(lowerer, target))) {
        KernelBuffer buffer = {text_format(flow->arena, "%s%s", split->buffer.name, path),
                               .is_optional = true};
        uint32_t region = declare_array(lowerer, buffer, target, llvm_is_pointer(lowerer, type) ? 0 : count);
        tag = flow->regions.items[region].tag;
    }
    for (uint32_t i = 0; i < count; i++)
        PUSH(flow->arena, split->layout->pieces,
             (FlowPiece){(uint32_t)offset + 8 * i, FLOW_POINTER, tag ? tag + i : 0, count});
}

static void split_type(ElementSplit *split, const char *path, LlvmAt type, size_t offset);

/* Of a union, only the first member. */
static void split_members(ElementSplit *split, const char *path, LlvmAt type, size_t offset) {
    LlvmLowerer *lowerer = split->lowerer;
    LlvmAt list = llvm_field(lowerer->module, type, "elements");
    LlvmAt at = list && list->kind == '!' ? lowerer->module->definitions[list->name] : NULL;
    for (; at && !llvm_ends_line(at); at++) {
        if (!has_tag(lowerer, at, "member") && !has_tag(lowerer, at, "inheritance")) continue;
        LlvmAt flags = llvm_field(lowerer->module, at, "flags");
        if (flags && llvm_find(flags, "DIFlagStaticMember")) continue;
        const char *name = llvm_name_of(lowerer, at),
                   *inner = name ? text_format(lowerer->flow->arena, "%.400s.%.200s", path, name) : path;
        if (flags && llvm_find(flags, "DIFlagBitField"))
            refuse_member(split, inner, "is a bit field, which is not supported");
        if (name && !strncmp(name, "gradyn_unknown", 14)) {
            if (!split->buffer.is_value)
                refuse_member(split, path, "has a member of a type that is not known");
            continue;
        }
        split_type(split, inner, base_of(lowerer, at), offset + bytes_in(lowerer, at, "offset"));
        if (has_tag(lowerer, type, "union_type")) break;
    }
}

static void split_type(ElementSplit *split, const char *path, LlvmAt type, size_t offset) {
    LlvmLowerer *lowerer = split->lowerer;
    if (!--split->budget) refuse_member(split, path, "is too large");
    llvm_descend(lowerer->module);
    type = unqualified(lowerer, type);
    LlvmAt element = element_of(lowerer, type), encoding = llvm_field(lowerer->module, type, "encoding");
    size_t size = size_of(lowerer, type), step = size_of(lowerer, element);
    if (llvm_is_pointer(lowerer, element)) {
        add_pointers(split, path, type, offset);
    } else if (element != type) {
        for (size_t at = 0; step && at < size; at += step) split_type(split, path, element, offset + at);
    } else if (encoding || !type || type->kind != '!') {
        add_scalar(split, path, encoding ? encoding->text : "unsigned", encoding ? size : 1, offset);
    } else {
        split_members(split, path, type, offset);
    }
    lowerer->module->depth--;
}

static ElementSplit split_element(LlvmLowerer *lowerer, KernelBuffer buffer, LlvmAt type) {
    ElementSplit split = {lowerer, buffer, NEW(lowerer->flow->arena, FlowLayout, 1), buffer.is_value,
                          LLVM_MOST_PIECES};
    size_t size = size_of(lowerer, type);
    split.buffer.element = split.layout->size = (uint32_t)(size ? size : 1);
    split_type(&split, "", type, 0);
    return split;
}

/* With `members`, there are so many buffers, whose names end in [0], [1] and so on. */
static uint32_t declare_array(LlvmLowerer *lowerer, KernelBuffer buffer, LlvmAt element, uint32_t members) {
    Flow *flow = lowerer->flow;
    ElementSplit split = split_element(lowerer, buffer, element);
    /* Structs of one type of scalar, such as float4, are given as a plain array of those. */
    KernelField *fields = split.buffer.fields.items;
    bool is_plain = flow_uniform_type(split.layout) && split.buffer.fields.count;
    for (size_t i = 1; i < split.buffer.fields.count; i++) is_plain &= fields[i].type == fields->type;
    if (is_plain) {
        split.buffer.element = flow_size(split.layout->pieces.items->type);
        split.buffer.fields.count = fields->offsets.count = 1;
        fields->name = "";
    }
    FlowRegion region = {REGION_ARRAY,
                         buffer.name,
                         split.layout,
                         .members = members,
                         .buffer = (uint32_t)lowerer->kernel->buffers.count,
                         .is_output = true};
    for (uint32_t i = 0; i < members || !i; i++) {
        if (members) split.buffer.name = text_format(flow->arena, "%s[%u]", buffer.name, i);
        PUSH(flow->arena, lowerer->kernel->buffers, split.buffer);
    }
    return flow_region(flow, region);
}

uint32_t llvm_declare_result(LlvmLowerer *lowerer, LlvmAt type) {
    return declare_array(lowerer, (KernelBuffer){.name = "return"}, type, 0);
}

uint32_t llvm_declare(LlvmLowerer *lowerer, const char *name, LlvmAt type, bool is_parameter) {
    Flow *flow = lowerer->flow;
    KernelBuffer buffer = {name, .is_parameter = is_parameter};
    type = unqualified(lowerer, type);
    if (is_parameter && llvm_is_pointer(lowerer, type))
        return declare_array(lowerer, buffer, element_of(lowerer, base_of(lowerer, type)), 0);
    buffer.bytes = size_of(lowerer, type);
    LlvmAt element = element_of(lowerer, type);
    if (element != type && !llvm_is_pointer(lowerer, element))
        return declare_array(lowerer, buffer, element, 0);
    buffer.is_value = true;
    ElementSplit split = split_element(lowerer, buffer, type);
    char *initial = NEW(flow->arena, char, split.buffer.element);
    for (size_t i = 0; i < split.layout->pieces.count; i++) {
        const FlowPiece *piece = &split.layout->pieces.items[i];
        split.buffer.has_pointers |= piece->tag != 0;
        if (piece->tag) memcpy(initial + piece->offset, &(int64_t){(int64_t)piece->tag << FLOW_TAG_SHIFT}, 8);
    }
    split.buffer.initial = initial;
    split.buffer.bytes = split.buffer.element;
    PUSH(flow->arena, lowerer->kernel->buffers, split.buffer);
    return flow_region(flow, (FlowRegion){is_parameter ? REGION_VALUE : REGION_ARRAY, name, split.layout,
                                          split.buffer.element,
                                          .buffer = (uint32_t)lowerer->kernel->buffers.count - 1,
                                          .is_output = true});
}
