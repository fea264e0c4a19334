/* What a compile tells the user: notices, and the files of GRADYN_DUMP. */
#include <stdio.h>

#include "base/files.h"
#include "compiler/compile.h"

void compile_notify(const Settings *settings, gradyn_notice notice, const char *format, ...) {
    if (!settings->notify) return;
    gradyn_error line;
    va_list arguments;
    va_start(arguments, format);
    fail_list(&line, GRADYN_OK, format, arguments);
    va_end(arguments);
    settings->notify(settings->notify_context, notice, line.message);
}

void compile_dump(const Settings *settings, const char *name, Text text) {
    gradyn_error error;
    if (files_make_folder(settings->dump, &error) ||
        files_write(text_format(text.arena, "%s/%s", settings->dump, name), text.bytes, text.size, &error))
        compile_notify(settings, GRADYN_WARNING, "GRADYN_DUMP: %s", error.message);
}

static void print_kernel(Text *text, const Schedule *schedule, const Kernel *kernel, size_t number) {
    const Graph *graph = schedule->graph;
    text_add(text, "kernel_%zu: %s on %s[%u]", number,
             kernel->siblings   ? "product"
             : kernel->deposits ? "deposits"
                                : "loop",
             graph->domains[kernel->domain].name, kernel->width);
    if (kernel->siblings)
        text_add(text, ", depth %zu, %zu members",
                 ir_linear_depth(graph, ir_linear_of(graph, kernel->roots.items[0].value)),
                 kernel->roots.count / kernel->siblings);
    else
        text_add(text, ", %zu nodes", kernel->body.count);
    text_add(text, " ->");
    for (size_t i = 0; i < kernel->roots.count; i++) {
        Root root = kernel->roots.items[i];
        Place place = root.output ? root.output->place : schedule->storage[root.value.id].place;
        text_add(text, " %%%u@%u+%u", root.value.id, place.buffer, place.column);
    }
    text_add(text, "\n");
}

void compile_print_schedule(Text *text, const Schedule *schedule, size_t first_kernel) {
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        const PlanBuffer *buffer = &schedule->buffers.items[i];
        const char *rows = buffer->rows < DOMAIN_LIMIT  ? schedule->graph->domains[buffer->rows].name
                           : buffer->rows == ROWS_EXACT ? "exact pairs"
                                                        : "partial sums";
        text_add(text, "buffer %zu: %s of the %s%s, stride %u, offset %u\n", ARRAY_COUNT + i, rows,
                 buffer->scope & SCOPE_SYSTEM   ? "system"
                 : buffer->scope == SCOPE_STRIP ? "strip"
                                                : "tile",
                 buffer->scope & SCOPE_DIRECTED ? ", directed" : "", buffer->stride, buffer->offset);
    }
    for (size_t i = 0; i < schedule->steps.count; i++) {
        const PlanStep *step = &schedule->steps.items[i];
        if (step->directed) text_add(text, "directed ");
        switch (step->kind) {
        case STEP_KERNEL:
            print_kernel(text, schedule, &schedule->kernels.items[step->subject],
                         first_kernel + step->subject);
            break;
        case STEP_STRIPS: text_add(text, "the next %u steps, strip by strip\n", step->subject); break;
        case STEP_CLEAR: text_add(text, "clear buffer %u\n", step->buffer); break;
        case STEP_EXACT:
            text_add(text, "exact rows of table %u -> buffer %u\n", step->subject, step->buffer);
            break;
        case STEP_MERGE: text_add(text, "merge buffer %u -> buffer %u\n", step->buffer, step->target); break;
        case STEP_COULOMB: text_add(text, "Coulomb sum\n"); break;
        case STEP_COLLECT: text_add(text, "collect buffer %u from ghosts\n", step->buffer); break;
        case STEP_SHARE: text_add(text, "share buffer %u with ghosts\n", step->buffer); break;
        case STEP_REDUCE: text_add(text, "reduce buffer %u over ranks\n", step->buffer); break;
        case STEP_SWAP: text_add(text, "swap buffer %u with other ranks\n", step->buffer); break;
        default: text_add(text, "barrier\n\n"); break;
        }
    }
}
