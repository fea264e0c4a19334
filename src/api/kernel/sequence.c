/* Opens a sequence: reads its launches, has clang translate their kernels, and joins their parameters. */
#include "api/kernel/sequence.h"

#include <stdlib.h>

#include "base/intern.h"
#include "base/text.h"

enum { MOST_STEPS = 1 << 16 };

static const char BLANKS[] = " \t\r\n";

typedef struct {
    uint32_t entry;
    bool has_names;
    LIST(const char *) names; /* That it gives to the kernel's parameters. */
} NamedLaunch;

typedef struct {
    Sequence *sequence;
    ClangJob job;
    const char *name;
    Arena *arena;
    LIST(NamedLaunch) launches;
    Interner entry_names, buffer_names;
    LIST(SequenceBuffer) buffers;
} SequenceOpening;

bool sequence_is_named(const char *name) { return name && strpbrk(name, "<(;:"); }

static const char *trimmed(Arena *arena, const char *text, size_t length) {
    while (length && strchr(BLANKS, text[length - 1])) length--;
    size_t blanks = size_min(strspn(text, BLANKS), length);
    return text_format(arena, "%.*s", (int)(length - blanks), text + blanks);
}

/* Reads "kernel<...>" or "kernel<...>(a, b)". */
static void read_launch(SequenceOpening *opening, const char *text) {
    Arena *arena = opening->arena;
    size_t length = strlen(text);
    const char *bracket = text[length - 1] == ')' ? strrchr(text, '(') : NULL,
               *name = trimmed(arena, text, bracket ? (size_t)(bracket - text) : length);
    if (!*name || strpbrk(name, "\r\n") || opening->launches.count == MOST_STEPS)
        trap_raise(arena_trap(arena), GRADYN_BAD_ARGUMENT,
                   "'%.80s' is no launch, or one too many: write kernel or kernel(a, b)", text);
    NamedLaunch launch = {intern(&opening->entry_names, name, strlen(name) + 1), .has_names = bracket};
    for (const char *at = bracket; at && *at != ')' && at[1 + strspn(at + 1, BLANKS)] != ')';
         at += 1 + length) {
        length = strcspn(at + 1, ",)");
        const char *own = trimmed(arena, at + 1, length);
        if (!*own) trap_raise(arena_trap(arena), GRADYN_BAD_ARGUMENT, "a name is missing in '%.200s'", text);
        PUSH(arena, launch.names, own);
    }
    PUSH(arena, opening->launches, launch);
}

static KernelBuffer keep_buffer(Trap *trap, Kept **kept, KernelBuffer buffer) {
    buffer.name = kept_text(trap, kept, buffer.name);
    if (buffer.initial) buffer.initial = kept_add(trap, kept, buffer.initial, buffer.bytes, 1);
    KernelField *fields = buffer.fields.items =
        kept_add(trap, kept, buffer.fields.items, buffer.fields.count, sizeof *fields);
    for (size_t i = 0; i < buffer.fields.count; i++) {
        fields[i].name = kept_text(trap, kept, fields[i].name);
        fields[i].offsets.items =
            kept_add(trap, kept, fields[i].offsets.items, fields[i].offsets.count, sizeof(uint32_t));
    }
    return buffer;
}

static bool same_type(const KernelBuffer *a, const KernelBuffer *b) {
    bool same = a->is_value == b->is_value && a->element == b->element && a->bytes == b->bytes &&
                a->fields.count == b->fields.count && (!a->is_value || a->is_parameter == b->is_parameter);
    for (size_t i = 0; same && i < a->fields.count; i++) {
        const KernelField *x = &a->fields.items[i], *y = &b->fields.items[i];
        same = x->type == y->type && !strcmp(x->name, y->name) && x->offsets.count == y->offsets.count &&
               !memcmp(x->offsets.items, y->offsets.items, x->offsets.count * sizeof(uint32_t));
    }
    return same;
}

/* Tags differ from entry to entry, so `initial` of a struct with pointers is set for each step as it runs. */
static uint32_t join_buffer(SequenceOpening *opening, const KernelBuffer *own, const char *name) {
    Trap *trap = arena_trap(opening->arena);
    uint32_t number = intern(&opening->buffer_names, name, strlen(name));
    if (number == opening->buffers.count) {
        KernelBuffer named = *own;
        named.name = name;
        bool is_plain = !own->is_value && own->fields.count == 1 && !*own->fields.items->name;
        PUSH(opening->arena, opening->buffers,
             (SequenceBuffer){keep_buffer(trap, &opening->sequence->call.jit.kept, named),
                              .is_plain = is_plain});
    }
    KernelBuffer *joined = &opening->buffers.items[number].declared;
    if (!same_type(joined, own))
        trap_raise(trap, GRADYN_BAD_MODEL, "'%.80s' stands for parameters or variables of different types",
                   name);
    joined->is_read |= own->is_read;
    joined->is_written |= own->is_written;
    joined->is_optional &= own->is_optional;
    for (size_t i = 0; i < own->fields.count; i++)
        joined->fields.items[i].is_used |= own->fields.items[i].is_used;
    return number;
}

/* A pointer in a struct follows the struct's name. */
static const char *name_in_step(const SequenceOpening *opening, const NamedLaunch *launch,
                                const FlowKernel *kernel, size_t buffer) {
    const KernelBuffer *own = &kernel->buffers.items[buffer];
    if (own->is_table) return text_format(opening->arena, "%s (%u, %zu)", own->name, launch->entry, buffer);
    size_t position = 0, length = strcspn(own->name, ".");
    const char *name = own->name;
    for (const KernelBuffer *at = kernel->buffers.items; at < kernel->buffers.items + kernel->buffers.count;
         at++) {
        if (!at->is_parameter) continue;
        if (position < launch->names.count && (at == own || (own->is_optional && strlen(at->name) == length &&
                                                             !strncmp(at->name, own->name, length))))
            name = text_format(opening->arena, "%s%s", launch->names.items[position], own->name + length);
        position++;
    }
    if (launch->has_names && position != launch->names.count)
        flow_refuse(kernel->flow, kernel->place, "the kernel has %zu parameters, and its launch names %zu",
                    position, launch->names.count);
    return name;
}

static void add_step(SequenceOpening *opening, size_t number, const FlowKernel *kernel) {
    Trap *trap = arena_trap(opening->arena);
    Sequence *sequence = opening->sequence;
    const NamedLaunch *launch = &opening->launches.items[number];
    uint32_t *buffers = KEEP(trap, &sequence->call.jit.kept, uint32_t, kernel->buffers.count);
    for (size_t i = 0; i < kernel->buffers.count; i++) {
        const KernelBuffer *own = &kernel->buffers.items[i];
        buffers[i] = join_buffer(opening, own, name_in_step(opening, launch, kernel, i));
        for (size_t other = 0; other < i; other++)
            if (buffers[other] == buffers[i] &&
                (own->is_written || kernel->buffers.items[other].is_written || !launch->has_names))
                flow_refuse(kernel->flow, kernel->place,
                            "'%.80s' stands for two of the kernel's parameters or variables at once",
                            opening->buffers.items[buffers[i]].declared.name);
    }
    sequence->steps[number] = (SequenceStep){launch->entry, buffers};
}

static SequenceEntry keep_entry(Trap *trap, Kept **kept, const FlowKernel *kernel) {
    size_t count = kernel->buffers.count;
    SequenceEntry entry = {count,
                           KEEP(trap, kept, bool, count),
                           KEEP(trap, kept, const char *, count),
                           kernel->steering,
                           kernel->place,
                           kernel->waits,
                           kernel->uses_blocks,
                           kernel->uses_threads};
    for (size_t i = 0; i < count; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[i];
        entry.writes[i] = buffer->is_written;
        if (buffer->has_pointers) entry.tags[i] = kept_add(trap, kept, buffer->initial, buffer->bytes, 1);
    }
    return entry;
}

static gradyn_status expect(const Callable *callable, bool output, size_t number, gradyn_tensor *like,
                            gradyn_error *error) {
    const Sequence *sequence = (const Sequence *)callable;
    const SequenceBuffer *buffer = &sequence->buffers[sequence->buffer_of[number]];
    like->rank = 1;
    like->shape[0] = (int64_t)(sequence->counts[sequence->buffer_of[number]] *
                               buffer->declared.fields.items[number - buffer->first_field].offsets.count);
    if (!output || buffer->declared.is_written) return GRADYN_OK;
    return fail(error, GRADYN_BAD_ARGUMENT, "'%.80s' is no output: the kernel does not write it", like->name);
}

static void declare_tensors(Trap *trap, Arena *arena, Sequence *sequence) {
    Callable *call = &sequence->call;
    Kept **kept = &call->jit.kept;
    size_t count = 0;
    for (size_t i = 0; i < sequence->buffer_count; count += sequence->buffers[i++].declared.fields.count)
        sequence->buffers[i].first_field = count;
    gradyn_tensor *all = KEEP(trap, kept, gradyn_tensor, count),
                  *written = KEEP(trap, kept, gradyn_tensor, count);
    sequence->buffer_of = KEEP(trap, kept, uint32_t, count);
    for (uint32_t i = 0, next = 0; i < sequence->buffer_count; i++) {
        const KernelBuffer *buffer = &sequence->buffers[i].declared;
        for (const KernelField *field = buffer->fields.items;
             field < buffer->fields.items + buffer->fields.count; field++, next++) {
            bool is_scalar = buffer->is_value && field->offsets.count == 1;
            all[next] =
                (gradyn_tensor){kept_text(trap, kept, text_format(arena, "%s%s", buffer->name, field->name)),
                                field->type, !is_scalar,
                                .shape = {is_scalar          ? 0
                                          : buffer->is_value ? (int64_t)field->offsets.count
                                                             : -1}};
            sequence->buffer_of[next] = i;
            if (buffer->is_written) written[sequence->written.count++] = all[next];
        }
    }
    sequence->written.items = written;
    call->inputs = call->outputs = (gradyn_tensors){all, count};
    call->optional = count; /* take_buffer knows which are not. */
    call->is_kernel = true;
    call->expect = expect;
    callable_prepare(trap, call);
    sequence->counts = KEEP(trap, kept, size_t, sequence->buffer_count);
    sequence->runs = KEEP(trap, kept, StepRun, sequence->step_count);
    sequence->planes = kept_add(trap, kept, NULL, sequence->buffer_count, sizeof *sequence->planes);
    sequence->varies = KEEP(trap, kept, bool, sequence->buffer_count);
    sequence->mirrors = KEEP(trap, kept, const void *, sequence->buffer_count);
}

static void open_sequence(Trap *trap, void *context) {
    SequenceOpening *opening = context;
    Sequence *sequence = opening->sequence;
    Jit *jit = &sequence->call.jit;
    Arena *arena = opening->arena = opening->entry_names.arena = opening->buffer_names.arena =
        arena_create(trap);
    jit_keep_options(trap, jit);
    for (const char *at = opening->name; at && *(at += strspn(at, "; \t\r\n")); at += strcspn(at, ";"))
        read_launch(opening, trimmed(arena, at, strcspn(at, ";")));
    if (opening->name && !opening->launches.count)
        trap_raise(trap, GRADYN_BAD_ARGUMENT, "the kernel's name is empty");
    if (!opening->name) PUSH(arena, opening->launches, (NamedLaunch){0});
    size_t entries = sequence->entry_count = size_max(opening->entry_names.keys.count, 1);
    const char **names = NEW(arena, const char *, entries);
    for (size_t i = 0; opening->name && i < entries; i++) names[i] = opening->entry_names.keys.items[i].bytes;
    opening->job.source.file = jit->name;
    opening->job.names = names;
    opening->job.count = entries;
    sequence->translation = clang_translate(trap, &jit->kept, opening->job);
    Settings settings = jit_settings(jit, jit->options.precision);
    if (sequence->translation.warning)
        compile_notify(&settings, GRADYN_WARNING, "%.300s: %s", jit->name, sequence->translation.warning);
    FlowKernel **kernels = NEW(arena, FlowKernel *, entries);
    sequence->entries = KEEP(trap, &jit->kept, SequenceEntry, entries);
    for (size_t i = 0; i < entries; i++) {
        kernels[i] =
            llvm_read_kernel(trap, &sequence->translation, i, jit->options.precision == GRADYN_FLOAT64);
        sequence->entries[i] = keep_entry(trap, &jit->kept, kernels[i]);
    }
    sequence->step_count = opening->launches.count;
    sequence->steps = KEEP(trap, &jit->kept, SequenceStep, sequence->step_count);
    for (size_t i = 0; i < sequence->step_count; i++)
        add_step(opening, i, kernels[opening->launches.items[i].entry]);
    sequence->buffer_count = opening->buffers.count;
    sequence->buffers =
        kept_add(trap, &jit->kept, opening->buffers.items, sequence->buffer_count, sizeof(SequenceBuffer));
    declare_tensors(trap, arena, sequence);
}

gradyn_status sequence_create(const Jit *jit, Source source, const char *name,
                              const gradyn_kernel_options *options, Sequence **result, gradyn_error *error) {
    Sequence *sequence = calloc(1, sizeof *sequence);
    if (!sequence) return fail(error, GRADYN_NO_MEMORY, "out of memory for a kernel");
    Jit *own = &sequence->call.jit;
    *own = (Jit){jit->name, jit->options, jit->threads, .choice = jit->choice};
    SequenceOpening opening = {
        sequence, {source, .include = options->include, options->define}, .name = name};
    gradyn_status status = jit_trap(own, COMPILE_MEMORY_LIMIT, open_sequence, &opening, error);
    sequence->checker = (Jit){own->name, own->options, .threads = 1};
    if (status || (status = devices_choose(NULL, &sequence->checker.choice, error)))
        sequence_free(sequence);
    else
        *result = sequence;
    return status;
}

void sequence_free(Sequence *sequence) {
    if (!sequence) return;
    for (SequenceProgram *program = sequence->programs, *next; program; program = next) {
        next = program->next;
        grid_forget(&sequence->machine, &program->grid);
        executable_clear(&program->executable);
        kept_free(program->kept);
        free(program);
    }
    grid_close(&sequence->machine);
    grid_close(&sequence->check_machine);
    executable_clear(&sequence->mover);
    BLOCKS_FREE(&sequence->call.tally, &sequence->packed, &sequence->arrays, &sequence->mirrored,
                &sequence->checked);
    callable_clear(&sequence->call);
    free(sequence);
}
