/* The convert command: a structure file as gradyn understands it. */
#include "command.h"
#include "input.h"
#include "json.h"
#include "output.h"

static void print_json(const Frame *frame) {
    Json json = json_begin_line(stdout);
    json_integers(&json, "numbers", frame->numbers, frame->atoms);
    json_matrix(&json, "positions", frame->positions, frame->atoms, 3);
    json_matrix(&json, "cell", (const double *)frame->cell, 3, 3);
    json_open(&json, "pbc", '[');
    for (int axis = 0; axis < 3; axis++) json_logical(&json, NULL, frame->periodic[axis]);
    json_close(&json, ']');
    json_end_line(&json);
}

/* `format` is NULL if only JSON is wanted. */
static bool convert_frames(Input *input, const Format *format, Output *output, bool as_json,
                           Failure *failure) {
    ReadResult result = READ_OK;
    for (; result == READ_OK; result = input_next(input, failure)) {
        if (format) format->write(output->stream, &input->frame, NULL);
        if (format && !output_flush(output->stream, output->name, failure)) return false;
        if (as_json) print_json(&input->frame);
        if (!output_flush(stdout, "standard output", failure)) return false;
    }
    return result == READ_END && (!format || output_commit(output, failure));
}

static bool run_convert(const char *const *operands, const Options *options, Failure *failure) {
    const char *path = options->output || options->json ? options->output : "-";
    const Format *format = NULL;
    Input input = {0};
    Output output = {0};
    bool done = (!path || command_output_format(path, options, &format, failure)) &&
                input_open(&input, operands[0], options, failure) &&
                (!path || output_open(&output, path, failure)) &&
                convert_frames(&input, format, &output, options->json, failure);
    output_close(&output);
    input_close(&input);
    return done;
}

const Command command_convert = {
    .name = "convert",
    .operands = {"STRUCTURE"},
    .flags = FLAG_BIT(FLAG_OUTPUT),
    .summary = "rewrite a structure file as extended XYZ or JSON",
    .details = "Reads STRUCTURE, an XYZ or extended XYZ file (- is standard input), and writes it\n"
               "as extended XYZ with all its columns and keys, or as JSON. -o - is standard output.",
    .run = run_convert,
};
