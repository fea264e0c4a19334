/* Opens structure files and explains those in formats that cannot be read. */
#include "input.h"

ReadResult input_next(Input *input, Failure *failure) {
    ReadResult result = input->format->read(&input->lines, &input->frame, failure);
    if (result == READ_OK) input->frame.ordinal++;
    return result;
}

/* The reader's complaint about a file in another format would mislead, so it is replaced. */
static void explain_foreign(const Input *input, Failure *failure) {
    const Format *format = format_by_content(lines_head(&input->lines));
    bool began_with_count = input->frame.line && input->lines.number > input->frame.line;
    if (format->read && !began_with_count) format = format_by_name(input->lines.name);
    if (!format->read)
        failure_set(failure, STATUS_FAILED,
                    "%s, line 1: this looks like %s; only XYZ and extended XYZ are read", input->lines.name,
                    format->description);
}

static bool read_first(Input *input, Failure *failure) {
    input->frame.ordinal = input->frame.line = 0;
    ReadResult result = input_next(input, failure);
    if (result == READ_END) return FAIL(failure, "%s, line 1: the file is empty", input->lines.name);
    if (result == READ_FAILED && !input->frame.atoms) explain_foreign(input, failure);
    return result == READ_OK;
}

bool input_open(Input *input, const char *path, const Options *options, Failure *failure) {
    input->options = options;
    input->frame = (Frame){0};
    input->format = format_by_name(".xyz");
    return lines_open(&input->lines, path, failure) && read_first(input, failure);
}

bool input_check_all(Input *input, Failure *failure) {
    if (!input->lines.is_regular) return true;
    ReadResult result = READ_OK;
    while (result == READ_OK) result = input_next(input, failure);
    if (result == READ_FAILED) return false;
    return input->frame.ordinal == 1 || (lines_rewind(&input->lines, failure) && read_first(input, failure));
}

Frame input_take(Input *input) {
    Frame frame = input->frame;
    input->frame = (Frame){.ordinal = frame.ordinal, .line = frame.line};
    return frame;
}

bool input_blame_frame(const Input *input, const Frame *frame, Failure *failure) {
    failure_prefix(failure, "%s, frame %zu (line %zu): ", input->lines.name, frame->ordinal, frame->line);
    return false;
}

bool input_blame(const Input *input, Failure *failure) {
    return input_blame_frame(input, &input->frame, failure);
}

void input_close(Input *input) {
    lines_close(&input->lines);
    frame_free(&input->frame);
}
