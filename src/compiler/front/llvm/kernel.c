/* From an entry of an LLVM module to a bound flow: its parameters, and the variables of the file. */
#include "base/text.h"
#include "compiler/front/llvm/lower.h"

/* threadIdx and its like are local structs, which are filled before the kernel begins. */
static uint32_t add_index(LlvmLowerer *lowerer, FlowRegion region, FlowIndex first) {
    Flow *flow = lowerer->flow;
    region.kind = REGION_LOCAL;
    uint32_t number = flow_region(flow, region);
    FlowBody *at = flow->at;
    flow->at = &lowerer->preamble;
    for (uint32_t axis = 0; axis < 3; axis++) {
        Statement *address = flow_binary(flow, DO_OFFSET, flow_address(flow, number),
                                         flow_integer(flow, FLOW_I64, 4 * (int64_t)axis));
        flow_add(flow, (Statement){DO_STORE,
                                   .args = {address, flow_add(flow, (Statement){DO_INDEX, FLOW_I32,
                                                                                .subject = first + axis})}});
    }
    flow->at = at;
    return number;
}

/* A variable that the caller sets. One whose initializer is not all zeros may be left out. */
static uint32_t add_variable(LlvmLowerer *lowerer, FlowRegion region, LlvmAt record) {
    if (!record) llvm_refuse_undefined(lowerer, region.name);
    uint32_t number = llvm_declare(lowerer, region.name, llvm_field(lowerer->module, record, "type"), false);
    KernelBuffer *buffer = &lowerer->kernel->buffers.items[lowerer->flow->regions.items[number].buffer];
    for (size_t i = 0; region.data && i < region.bytes; i++) buffer->has_default |= region.data[i] != 0;
    if (buffer->has_default && buffer->bytes != region.bytes) llvm_unexpected(lowerer->module, record);
    if (buffer->has_default) buffer->initial = region.data;
    return number;
}

static uint32_t add_global(LlvmLowerer *lowerer, LlvmAt name, LlvmAt definition, LlvmAt at, LlvmType *type) {
    static const char *const indices[] = {"@threadIdx", "@blockIdx", "@blockDim", "@gridDim"};
    LlvmModule *module = lowerer->module;
    Flow *flow = lowerer->flow;
    LlvmAt record = llvm_field(module, llvm_find(at, "!dbg"), "var");
    const char *own = llvm_name_of(lowerer, record);
    FlowRegion region = {REGION_SHARED, own ? own : name->text + 1, llvm_layout(module, type),
                         .bytes = type->size};
    bool is_external = llvm_find(definition, "external");
    for (uint32_t i = 0; is_external && i < COUNT_OF(indices); i++)
        if (llvm_is(name, indices[i])) return add_index(lowerer, region, 3 * i);
    if (llvm_find(at, "section") && !is_external) return flow_region(flow, region);
    if (llvm_find(at, "section")) { /* All such arrays begin at the same address. */
        if (!lowerer->dynamic_shared)
            lowerer->dynamic_shared =
                1 + flow_region(flow, (FlowRegion){REGION_SHARED, .name = "the launch's shared memory"});
        return lowerer->dynamic_shared - 1;
    }
    if (is_external) llvm_refuse_undefined(lowerer, name->text + 1);
    if (!llvm_is(at, "zeroinitializer") || llvm_find(definition, "constant")) {
        char *data = NEW(flow->arena, char, type->size);
        llvm_constant(module, &at, type, data);
        region.data = data;
    }
    if (!llvm_find(definition, "constant")) return add_variable(lowerer, region, record);
    region.kind = REGION_TABLE;
    region.buffer = (uint32_t)lowerer->kernel->buffers.count;
    PUSH(flow->arena, lowerer->kernel->buffers,
         (KernelBuffer){region.name, .is_table = true, .element = 1, .bytes = type->size,
                        .initial = region.data});
    return flow_region(flow, region);
}

LlvmValue llvm_global(LlvmLowerer *lowerer, LlvmAt name) {
    LlvmAt definition = lowerer->module->definitions[name->name], at = definition;
    if (!at || llvm_is(at, "define"))
        flow_refuse(lowerer->flow, lowerer->flow->place, "pointers to functions are not supported");
    LlvmType *type = llvm_type(lowerer->module, &at);
    uint32_t *region = &lowerer->globals[name->name];
    if (!*region) *region = 1 + add_global(lowerer, name, definition, at, type);
    return (LlvmValue){flow_address(lowerer->flow, *region - 1), .pointee = type->size ? type : NULL};
}

/* The debug record of a function's parameter, counted from 1, or NULL. */
static LlvmAt find_parameter(const LlvmModule *module, LlvmAt scope, int64_t number) {
    for (LlvmAt at = module->tokens; at->kind; at++) {
        if (at->kind != '!' || at[1].kind != '=' || !llvm_is(at + 2, "!DILocalVariable")) continue;
        LlvmAt own = llvm_field(module, at, "scope");
        if (own && own->name == scope->name && llvm_number_field(module, at, "arg") == number) return at;
    }
    return NULL;
}

/* With `copies`, the thread gets a copy of a struct that is passed by value. */
static LlvmValue pass_parameter(LlvmLowerer *lowerer, LlvmAt *at, LlvmAt scope, size_t number, bool copies) {
    Flow *flow = lowerer->flow;
    LlvmAt record = find_parameter(lowerer->module, scope, (int64_t)number + 1),
           declared = llvm_field(lowerer->module, record, "type");
    FlowType type = llvm_type(lowerer->module, at)->scalar;
    if (!record || !type)
        flow_refuse(flow, flow->place, "parameter %zu has a type that is not supported", number + 1);
    LlvmType *pointee = NULL;
    for (; (*at)->kind != ',' && (*at)->kind != ')' && (*at)->kind; *at = llvm_skip(*at))
        if (llvm_is(*at, "byval") && (*at)[1].kind == '(')
            pointee = llvm_type(lowerer->module, &(LlvmAt){*at + 2});
    const char *name = llvm_name_of(lowerer, record);
    uint32_t region =
        llvm_declare(lowerer, name ? name : text_format(flow->arena, "arg%zu", number), declared, true);
    Statement *value = flow_address(flow, region);
    if (type != FLOW_POINTER) {
        value = flow_add(flow, (Statement){DO_LOAD, type == FLOW_BOOL ? FLOW_I8 : type, .args = {value}});
        value = flow_cast(flow, DO_CONVERT, type, value);
    } else if (copies && pointee) {
        value = llvm_local_copy(lowerer, value, pointee);
    }
    return (LlvmValue){value, .pointee = pointee};
}

static void lower_entry(LlvmLowerer *lowerer, size_t entry, bool copies) {
    Flow *flow = lowerer->flow;
    LlvmModule *module = lowerer->module;
    const char *symbol = text_format(flow->arena, "@gradyn_entry_%zu", entry);
    uint32_t name = intern_find(&module->names, symbol, strlen(symbol));
    LlvmAt at = name == INTERN_ABSENT ? NULL : module->definitions[name];
    while (at && !llvm_ends_line(at) && at->kind != '@') at++;
    if (!at || at->kind != '@') flow_refuse(flow, 0, "the kernel's name is not that of a function");
    LlvmFunction *function = llvm_function(lowerer, at);
    if (!function) llvm_refuse_undefined(lowerer, at->text + 1);
    LlvmAt scope = llvm_find(function->parameters, "!dbg");
    if (!scope) llvm_unexpected(module, at);
    llvm_locate(lowerer, function->parameters);
    lowerer->kernel->place = flow->place;
    LIST(LlvmValue) arguments = {0};
    for (at = function->parameters + 1; !llvm_accept(&at, ")"); llvm_accept(&at, ",")) {
        LlvmValue argument = pass_parameter(lowerer, &at, scope, arguments.count, copies);
        PUSH(flow->arena, arguments, argument);
    }
    Statement *result = llvm_inline(lowerer, function, arguments.items, arguments.count);
    if (!result) return;
    LlvmAt types = llvm_field(module, llvm_field(module, scope, "type"), "types");
    if (result->type == FLOW_POINTER || !types || !(at = module->definitions[types->name]))
        flow_refuse(flow, flow->place, "the function must return a number, or nothing");
    if (result->type == FLOW_BOOL) result = flow_cast(flow, DO_CONVERT_UNSIGNED, FLOW_I8, result);
    flow_add(flow, (Statement){DO_STORE,
                               .args = {flow_address(flow, llvm_declare_result(lowerer, at + 2)), result}});
}

static void refuse(const void *context, uint32_t place, const char *cause) {
    const LlvmLowerer *lowerer = context;
    gradyn_error error;
    clang_fail(lowerer->translation, place, &error, GRADYN_BAD_MODEL, cause);
    trap_throw(arena_trap(lowerer->flow->arena), &error);
}

/* Marks the field that an access to a struct meets: the one at its constant offset, or the array that begins
 * at the constant part; or else all. */
static void note_field(KernelBuffer *buffer, const Statement *offset) {
    bool found = false, is_exact;
    int64_t at = flow_place_in_element(offset, (int64_t)buffer->element, &is_exact);
    for (KernelField *field = buffer->fields.items; field < buffer->fields.items + buffer->fields.count;
         field++)
        for (size_t i = 0; i < field->offsets.count; i++)
            if (field->offsets.items[i] == at && (is_exact || field->offsets.count > 1))
                found = field->is_used = true;
    for (size_t i = 0; !found && i < buffer->fields.count; i++) buffer->fields.items[i].is_used = true;
}

static void note_use(void *context, Statement *statement) {
    FlowKernel *kernel = context;
    kernel->waits |= flow_is_wait(statement->action);
    for (int i = 0; i < 3; i++) {
        const Statement *arg = statement->args[i];
        if (!arg || arg->action != DO_INDEX) continue;
        kernel->uses_threads = true;
        kernel->uses_blocks |= arg->subject / 3 % 2;
    }
    if (!flow_is_access(statement->action)) return;
    const FlowRegion *region = &kernel->flow->regions.items[statement->subject];
    for (uint32_t i = 0; region->kind <= REGION_TABLE && i < region->members; i++) {
        KernelBuffer *buffer = &kernel->buffers.items[region->buffer + i];
        buffer->is_read |= statement->action != DO_STORE;
        buffer->is_written |= statement->action != DO_LOAD;
        note_field(buffer, statement->args[0]);
    }
}

static FlowKernel *read_kernel(Arena *arena, const Translation *translation, size_t entry, bool copies) {
    Flow *flow = NEW(arena, Flow, 1);
    LlvmLowerer *lowerer = NEW(arena, LlvmLowerer, 1);
    *flow = (Flow){arena, .at = &flow->body, .refuse = refuse, .context = lowerer};
    *lowerer = (LlvmLowerer){.flow = flow, translation, .kernel = NEW(arena, FlowKernel, 1)};
    lowerer->kernel->flow = flow;
    lowerer->module = llvm_open(flow, translation->module, translation->size);
    lowerer->functions = NEW(arena, LlvmFunction *, lowerer->module->names.keys.count);
    lowerer->globals = NEW(arena, uint32_t, lowerer->module->names.keys.count);
    lower_entry(lowerer, entry, copies);
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    FLOW_EACH(statement, flow->body) PUSH(arena, lowerer->preamble, statement);
    flow->body = lowerer->preamble;
    flow_bind(flow);
    flow_visit(flow->body, note_use, lowerer->kernel);
    return lowerer->kernel;
}

static const KernelBuffer *changed_parameter(const FlowKernel *kernel) {
    for (const KernelBuffer *buffer = kernel->buffers.items;
         buffer < kernel->buffers.items + kernel->buffers.count; buffer++)
        if (buffer->is_parameter && buffer->is_value && buffer->is_written) return buffer;
    return NULL;
}

FlowKernel *llvm_read_kernel(Trap *trap, const Translation *translation, size_t entry, bool promote) {
    Arena *arena = arena_create(trap);
    /* Few kernels change a struct that they get by value, and some of those structs are large. */
    FlowKernel *kernel = read_kernel(arena, translation, entry, false);
    if (changed_parameter(kernel)) kernel = read_kernel(arena, translation, entry, true);
    if (changed_parameter(kernel))
        flow_refuse(kernel->flow, kernel->place,
                    "the kernel changes '%.80s', whose type has a constructor of its own for copies",
                    changed_parameter(kernel)->name);
    for (const KernelBuffer *buffer = kernel->buffers.items;
         buffer < kernel->buffers.items + kernel->buffers.count; buffer++)
        if (buffer->has_pointers && buffer->is_written)
            flow_refuse(kernel->flow, kernel->place, "the kernel changes '%.80s', which holds pointers",
                        buffer->name);
    if (promote) flow_widen(kernel->flow);
    kernel->steering = flow_steer(kernel->flow);
    return kernel;
}
