/* The programs of a sequence: one for each entry, kind of run and choice of buffers that vary. */
#include <stdlib.h>

#include "api/kernel/sequence.h"
#include "compiler/emit/flow.h"
#include "embedded.h"

static Plan *compile_text(Trap *trap, const Settings *settings, void *context) {
    const Text *source = context;
    if (settings->dump) compile_dump(settings, "flow.c", *source);
    return compile_fixed(settings, arena_create(trap), &(Plan){0}, *source);
}

/* The text alone decides the code, whatever headers it came from. */
static void build(Trap *trap, Jit *jit, Text source, Executable *executable) {
    Recipe recipe = {jit_settings(jit, GRADYN_FLOAT64), .compile = compile_text, &source};
    sha256_begin(&recipe.key);
    sha256_add(&recipe.key, source.bytes, source.size);
    jit_build(trap, jit, recipe, executable);
}

static void build_mover(Trap *trap, void *context) {
    Sequence *sequence = context;
    Text source = {.arena = arena_create(trap)};
    text_add(&source, "%s%s", embedded_gpu_dialects, embedded_flow_move);
    build(trap, &sequence->call.jit, source, &sequence->mover);
}

gradyn_status sequence_open_machine(Sequence *sequence, bool for_checks, gradyn_error *error) {
    Jit *jit = for_checks ? &sequence->checker : &sequence->call.jit;
    GridMachine *machine = for_checks ? &sequence->check_machine : &sequence->machine;
    if (machine->pool || machine->queue.driver) return GRADYN_OK;
    if (jit->choice.device->driver && !sequence->mover.loaded) {
        gradyn_status status = jit_trap(jit, COMPILE_MEMORY_LIMIT, build_mover, sequence, error);
        if (status) return status;
        jit->choice.beside = sequence->mover.loaded;
    }
    return grid_open(machine, jit->choice.beside, jit->threads, jit->options.cancel, error);
}

typedef struct {
    Sequence *sequence;
    SequenceProgram *program;
    const bool *varies; /* By the entry's buffers. */
} ProgramMaking;

static void differentiate(Flow *flow, RunKind kind) {
    if (kind >= RUN_ADJOINT) flow_reverse(flow);
    for (size_t i = 0; i < flow->regions.count; i++) {
        FlowRegion *region = &flow->regions.items[i];
        if (kind == RUN_LAST_TANGENT) region->is_output = false;
        /* An adjoint may come with a tangent from the steps after this one. */
        if (kind == RUN_CURVATURE && region->plane == PLANE_ADJOINT && region->kind == REGION_ARRAY)
            region->varies = true;
    }
    if (kind != RUN_ADJOINT) flow_forward(flow);
}

static void make_program(Trap *trap, void *context) {
    const ProgramMaking *making = context;
    Sequence *sequence = making->sequence;
    SequenceProgram *program = making->program;
    Jit *jit = program->kind == RUN_CHECK ? &sequence->checker : &sequence->call.jit;
    size_t buffers = sequence->entries[program->entry].buffer_count;
    program->varies = kept_add(trap, &program->kept, making->varies, buffers, sizeof(bool));
    program->varies_after = kept_add(trap, &program->kept, making->varies, buffers, sizeof(bool));
    Flow *flow = llvm_read_kernel(trap, &sequence->translation, program->entry,
                                  jit->options.precision == GRADYN_FLOAT64)
                     ->flow;
    size_t regions = flow->regions.count;
    for (FlowRegion *region = flow->regions.items; region < flow->regions.items + regions; region++)
        for (uint32_t i = 0; region->kind <= REGION_VALUE && i < region->members; i++)
            region->varies |= making->varies[region->buffer + i];
    if (program->kind > RUN_VALUE)
        differentiate(flow, program->kind);
    else
        flow_prune(flow);
    for (const FlowRegion *region = flow->regions.items; region < flow->regions.items + regions; region++)
        for (uint32_t i = 0; region->kind <= REGION_VALUE && i < region->members; i++)
            program->varies_after[region->buffer + i] = region->varies;
    GridCode *code = &program->grid.code;
    build(trap, jit, emit_flow(flow, jit->choice.device->driver, program->kind == RUN_CHECK, code),
          &program->executable);
    GridSlot *slots = kept_add(trap, &program->kept, code->slots, code->slot_count, sizeof *slots);
    for (size_t i = 0; i < code->slot_count; i++)
        slots[i].name = kept_text(trap, &program->kept, slots[i].name);
    code->slots = slots;
    program->grid.tape_bytes = KEEP(trap, &program->kept, size_t, code->slot_count);
    program->grid.loaded = program->executable.loaded;
}

static gradyn_status add_program(Sequence *sequence, size_t entry, RunKind kind, const bool *varies,
                                 gradyn_error *error) {
    ProgramMaking making = {sequence, calloc(1, sizeof(SequenceProgram)), varies};
    SequenceProgram *program = making.program;
    if (!program) return fail(error, GRADYN_NO_MEMORY, "out of memory for a kernel's program");
    *program = (SequenceProgram){sequence->programs, entry, .kind = kind};
    gradyn_status status = jit_trap(&sequence->call.jit, COMPILE_MEMORY_LIMIT, make_program, &making, error);
    if (!status) {
        sequence->programs = program;
        return GRADYN_OK;
    }
    executable_clear(&program->executable);
    kept_free(program->kept);
    free(program);
    return status;
}

gradyn_status sequence_program(Sequence *sequence, size_t number, RunKind kind, bool *varies,
                               SequenceProgram **result, gradyn_error *error) {
    const SequenceStep *step = &sequence->steps[number];
    size_t count = sequence->entries[step->entry].buffer_count;
    gradyn_status status =
        block_reserve(&sequence->arrays, count, sizeof(bool), &sequence->call.tally, error);
    if (status) return status;
    bool *own = sequence->arrays.data;
    for (size_t i = 0; i < count; i++) own[i] = kind > RUN_VALUE && varies[step->buffers[i]];
    SequenceProgram *program = sequence->programs;
    while (program && (program->entry != step->entry || program->kind != kind ||
                       memcmp(program->varies, own, count) != 0))
        program = program->next;
    if (!program && (status = add_program(sequence, step->entry, kind, own, error))) return status;
    *result = program = program ? program : sequence->programs;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it was found or added
    for (size_t i = 0; i < count; i++) varies[step->buffers[i]] |= program->varies_after[i];
    return GRADYN_OK;
}
