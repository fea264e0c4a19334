/* Copies labelled frames into a temporary file of binary records, and reads them back by number. */
#include "fit/dataset.h"

#include "formats/input.h"
#include "support/number.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *name;
    FlagId flag;
} input_names[PORTS_INPUTS] = {[PORTS_CHARGE] = {"charge", FLAG_CHARGE}, [PORTS_SPIN] = {"spin", FLAG_SPIN}};

/* The forces follow, if there are any, then the positions and the atomic numbers. */
typedef struct {
    gradyn_structure structure; /* Its pointers mean nothing in the file. */
    FrameLabels labels;
    bool has_input[PORTS_INPUTS];
    double inputs[PORTS_INPUTS];
} RecordHead;

static int read_record(void *context, size_t index, gradyn_labelled *frame) {
    Dataset *dataset = context;
    const off_t *ends = (const off_t *)dataset->ends.bytes;
    off_t start = index ? ends[index - 1] : 0;
    size_t size = (size_t)(ends[index] - start);
    /* Every record has passed through this buffer, so it has room. */
    if (pread(fileno(dataset->spool), dataset->record.bytes, size, start) != (ssize_t)size) return 1;
    const RecordHead *head = (const RecordHead *)dataset->record.bytes;
    const bool *has = head->labels.has;
    const double *forces = (const double *)(head + 1);
    size_t reals = 3 * head->structure.atoms;
    frame->structure = head->structure;
    frame->structure.positions = has[LABEL_FORCES] ? forces + reals : forces;
    frame->structure.numbers = (const int32_t *)(frame->structure.positions + reals);
    frame->energy = has[LABEL_ENERGY] ? &head->labels.energy : NULL;
    frame->forces = has[LABEL_FORCES] ? forces : NULL;
    frame->stress = has[LABEL_STRESS] ? head->labels.stress : NULL;
    frame->charge = head->has_input[PORTS_CHARGE] ? &head->inputs[PORTS_CHARGE] : NULL;
    frame->spin = head->has_input[PORTS_SPIN] ? &head->inputs[PORTS_SPIN] : NULL;
    return 0;
}

static const char *temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static bool cannot_spool(Failure *failure) {
    return FAIL(failure, "cannot keep the frames in a temporary file in %s: %s; set TMPDIR to another folder",
                temporary_folder(), strerror(errno));
}

static bool open_spool(Dataset *dataset, Failure *failure) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/gradyn-XXXXXX", temporary_folder());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) return cannot_spool(failure);
    unlink(path);
    dataset->spool = fdopen(descriptor, "w+");
    if (dataset->spool) return true;
    cannot_spool(failure);
    close(descriptor);
    return false;
}

/* A key that is no number becomes NaN, which only a model that takes that input refuses. */
static void find_inputs(Dataset *dataset, const Frame *frame, const Options *options, RecordHead *head) {
    for (FurtherInput input = 0; input < PORTS_INPUTS; input++) {
        bool has_flag = options->given & FLAG_BIT(input_names[input].flag);
        double *value = &head->inputs[input];
        Span text;
        *value = input == PORTS_CHARGE ? options->charge : options->spin;
        head->has_input[input] = has_flag || frame_find_key(frame, input_names[input].name, &text);
        if (!has_flag && head->has_input[input] && !number_parse_real(text, value)) *value = NAN;
        bool is_usual = *value == 0 || (input == PORTS_SPIN && *value == 1);
        if (!is_usual && !dataset->first_unusual[input]) dataset->first_unusual[input] = frame->ordinal;
    }
}

static bool add_frame(Dataset *dataset, const StructureInput *input, const Options *options,
                      FrameLabels *labels, Failure *failure) {
    const Frame *frame = &input->frame;
    Buffer *record = &dataset->record;
    RecordHead head = {.structure = frame_structure(frame)};
    find_inputs(dataset, frame, options, &head);
    buffer_clear(record);
    buffer_append(record, &head, sizeof head);
    if (!labels_read(frame, options, labels, record, failure)) return input_blame(input, failure);
    buffer_append(record, frame->positions, 3 * frame->atoms * sizeof *frame->positions);
    buffer_append(record, frame->numbers, frame->atoms * sizeof *frame->numbers);
    if (record->failed) return FAIL(failure, "out of memory");
    ((RecordHead *)record->bytes)->labels = *labels;
    if (fwrite(record->bytes, record->size, 1, dataset->spool) != 1) return cannot_spool(failure);
    off_t end = ftello(dataset->spool);
    buffer_append(&dataset->ends, &end, sizeof end);
    dataset->frames.count++;
    return !dataset->ends.failed || FAIL(failure, "out of memory");
}

static bool add_frames(Dataset *dataset, StructureInput *input, const Options *options, Failure *failure) {
    bool is_met[LABEL_COUNT] = {0}, has_warned = false;
    ReadResult result = READ_OK;
    for (; result == READ_OK; result = input_next(input, failure)) {
        FrameLabels labels;
        if (!add_frame(dataset, input, options, &labels, failure)) return false;
        for (LabelKind kind = 0; kind < LABEL_COUNT; kind++) is_met[kind] |= labels.has[kind];
        is_met[LABEL_STRESS] |= labels.dropped_stress;
        /* Programs write zeros where they have no stress. */
        bool is_lost = false;
        for (size_t i = 0; i < 9; i++) is_lost |= labels.dropped_stress && labels.stress[i] != 0;
        if (is_lost && !has_warned)
            console_warn(
                "%s, frame %zu: its stress goes unused, since nothing is periodic or the cell has no "
                "volume",
                input->lines.name, input->frame.ordinal);
        has_warned |= is_lost;
    }
    for (LabelKind kind = 0; result == READ_END && kind < LABEL_COUNT; kind++)
        if (!is_met[kind] && !labels_judge_absent(kind, input->lines.name, &input->frame, options, failure))
            return false;
    return result == READ_END && (fflush(dataset->spool) == 0 || cannot_spool(failure));
}

bool dataset_open(Dataset *dataset, const char *path, const Options *options, Failure *failure) {
    *dataset = (Dataset){.frames = {sizeof dataset->frames, .read = read_record, .context = dataset}};
    StructureInput input = {0};
    bool done = labels_check_flags(options, failure) && input_open(&input, path, options, failure) &&
                open_spool(dataset, failure);
    dataset->frames.name = input.lines.name;
    dataset->frames.first = input.frame.ordinal;
    done = done && add_frames(dataset, &input, options, failure);
    input_close(&input);
    return done;
}

void dataset_close(Dataset *dataset) {
    if (dataset->spool) fclose(dataset->spool);
    buffer_free(&dataset->ends);
    buffer_free(&dataset->record);
    *dataset = (Dataset){0};
}

void dataset_warn_of_inputs(const Dataset *dataset, const bool takes[PORTS_INPUTS], const Options *options) {
    for (FurtherInput input = 0; input < PORTS_INPUTS; input++) {
        const char *name = input_names[input].name;
        if (takes[input]) continue;
        if (options->given & FLAG_BIT(input_names[input].flag))
            console_warn("the model takes no %s, so --%s has no effect", name, name);
        else if (dataset->first_unusual[input])
            console_warn("the model takes no %s, so the key %s in frame %zu of %s has no effect", name, name,
                         dataset->first_unusual[input], dataset->frames.name);
    }
}
