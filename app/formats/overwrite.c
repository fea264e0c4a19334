/* Tells what would be lost with a file.
 *
 * Scripts run a command again and again with one output, so a file of the kind that the command writes is
 * replaced without asking. An input is replaced only if the output keeps all of it. */
#include "formats/overwrite.h"

#include "formats/lammps_data.h"
#include "formats/poscar.h"
#include "formats/xyz.h"
#include "support/number.h"
#include "support/output.h"

#include <string.h>
#include <zlib.h>

enum { HEAD_BYTES = 1 << 15 };

/* What the start of an existing file shows. */
typedef struct {
    char text[HEAD_BYTES];
    bool is_binary;
    const Format *format; /* NULL unless it is a structure file. */
} FileHead;

static bool refuse(const char *path, const char *reason, Failure *failure) {
    return !reason ||
           FAIL(failure, "%s %s; name another output, or add --force to overwrite it", path, reason);
}

static void read_head(const char *path, FileHead *head) {
    gzFile file = gzopen(path, "rbe");
    int size = file ? gzread(file, head->text, HEAD_BYTES - 1) : -1;
    if (file) gzclose(file);
    head->text[size < 0 ? 0 : size] = '\0';
    head->is_binary = size < 0 || strlen(head->text) < (size_t)size;
    Lines lines;
    Failure ignored;
    head->format = lines_open(&lines, path, &ignored) ? format_by_content(&lines) : NULL;
    lines_close(&lines);
}

/* Why a file that is not of the kind that is written must stay; or NULL for a stray text in its place. */
static const char *judge_foreign(const FileHead *head, bool name_fits) {
    if (strstr(head->text, "#pragma gradyn") || span_starts_with(span_of(head->text), "\x89GRADYN"))
        return "is a model";
    if (span_starts_with(span_of(head->text), "GRADYNMD") ||
        span_starts_with(span_of(head->text), "GRADYNFT"))
        return "is a checkpoint";
    return head->is_binary || head->format || !name_fits ? "is another kind of file" : NULL;
}

static Span extension_of(const char *path) {
    const char *slash = strrchr(path, '/');
    Span name = span_of(slash ? slash + 1 : path);
    if (format_is_gzip_name(name.start)) name.size -= strlen(".gz");
    const char *dot = memrchr(name.start, '.', name.size);
    return dot && dot > name.start ? span_between(dot + 1, name.start + name.size) : span_of("");
}

bool overwrite_has_odd_extension(const char *path) {
    static const char *const neutral[] = {"", "xyz", "extxyz", "out", "txt", "dat", "tmp", "new"};
    Span extension = extension_of(path);
    for (size_t i = 0; i < COUNT_OF(neutral); i++)
        if (span_equals_any_case(extension, neutral[i])) return false;
    return !number_is_integer(extension) && format_by_name(path)->read != poscar_read &&
           format_by_name(path)->read != lammps_data_read;
}

static bool has_name_with(const Frame *frame, const char *part) {
    size_t count;
    const Key *keys = frame_keys(frame, &count);
    for (size_t i = 0; i < count; i++)
        if (strcasestr(frame_string(frame, keys[i].name), part)) return true;
    const Column *columns = frame_columns(frame, &count);
    for (size_t i = 0; i < count; i++)
        if (strcasestr(frame_string(frame, columns[i].name), part)) return true;
    return false;
}

/* Judges by the first comment line. eval and relax leave their columns in an order of their own. */
static const char *judge_xyz(char *text, const Frame *source, bool keeps_results) {
    char *comment = text + strspn(text, " \t\r\n");
    comment += strcspn(comment, "\r\n");
    comment += strspn(comment, "\r\n");
    comment[strcspn(comment, "\r\n")] = '\0';
    if (strstr(comment, " time_fs=") && !has_name_with(source, "time_fs"))
        return "is the trajectory of a run";
    bool has_results =
        strcasestr(comment, "energy=") || strcasestr(comment, "forces:") || strcasestr(comment, "force:");
    bool is_own =
        strstr(comment, ":energies:R:1:forces:R:3 energy=") || strstr(comment, " " FRAME_ERROR_KEY "=");
    bool is_copy = keeps_results && (has_name_with(source, "energy") || has_name_with(source, "force"));
    return has_results && !is_own && !is_copy ? "holds energies or forces from elsewhere" : NULL;
}

static const char *judge_other_file(const char *path, const StructureInput *input, bool keeps_results) {
    char checkpoint[PATH_MAX];
    if (snprintf(checkpoint, sizeof checkpoint, "%s.checkpoint", path) < PATH_MAX &&
        output_would_replace(checkpoint))
        return "belongs to a run of dynamics";
    FileHead head;
    read_head(path, &head);
    if (!head.format || !head.format->write) return judge_foreign(&head, !overwrite_has_odd_extension(path));
    if (head.format->read == xyz_read) return judge_xyz(head.text, &input->frame, keeps_results);
    if (head.format->read == lammps_data_read &&
        (!strstr(head.text, "Atoms # atomic") || strstr(head.text, "Coeffs")))
        return "is a LAMMPS data file that may hold bonds, charges or coefficients";
    return NULL;
}

/* The line after a count is the comment line, which is kept whole. */
static bool has_remarks(const char *path) {
    Lines lines;
    Failure ignored;
    bool found = false, follows_count = false;
    uint64_t count;
    for (bool is_open = lines_open(&lines, path, &ignored);
         is_open && !found && lines_next(&lines, &ignored) == READ_OK;) {
        found = !follows_count && span_has_any(lines.line, "#!");
        follows_count = !follows_count && number_parse_count(span_trim(lines.line), &count);
    }
    lines_close(&lines);
    return found;
}

static const char *judge_input(const char *path, const Format *format, const StructureInput *input) {
    if (input->format->read != xyz_read || format->write != xyz_write)
        return "is the input, and may hold what would not be written again, such as a title, bonds or "
               "charges";
    if (input->is_single) return "is the input, and would lose its other frames";
    return has_remarks(path) ? "is the input, and would lose its remarks" : NULL;
}

bool overwrite_check_structure(const char *path, const Format *format, const StructureInput *input,
                               bool keeps_results, Failure *failure) {
    if (!output_would_replace(path)) return true;
    bool is_input = source_is_file(&input->lines.source, path);
    return refuse(path,
                  is_input ? judge_input(path, format, input) : judge_other_file(path, input, keeps_results),
                  failure);
}

static bool is_replaced(const char *name, const char *outputs) {
    for (Span rest = span_of(outputs), output; span_next_field(&rest, ",", &output);)
        if (span_equals_any_case(output, name)) return true;
    return frame_names_result(name);
}

bool overwrite_check_frame(const char *path, const Frame *frame, const gradyn_result *result,
                           const char *outputs, Failure *failure) {
    if (frame->is_unread)
        return refuse(path, "is the input, and would lose a frame that cannot be read", failure);
    /* The same energy to the last bit comes from the same model, so the rest is computed again too. */
    Span text;
    double energy;
    if (result && frame_find_key(frame, "energy", &text) && number_parse_real(text, &energy) &&
        energy == result->energy)
        return true;
    size_t keys, columns;
    const Key *key = frame_keys(frame, &keys);
    const Column *column = frame_columns(frame, &columns);
    for (size_t i = 0; i < keys + columns; i++) {
        const char *name = frame_string(frame, i < keys ? key[i].name : column[i - keys].name);
        if (!is_replaced(name, outputs)) continue;
        char reason[160];
        snprintf(reason, sizeof reason, "is the input, and frame %zu would lose its '%.60s'", frame->ordinal,
                 name);
        return refuse(path, reason, failure);
    }
    return true;
}

bool overwrite_check_compiled(const char *path, Failure *failure) {
    if (!output_would_replace(path)) return true;
    FileHead head;
    read_head(path, &head);
    Span extension = extension_of(path);
    bool name_fits = !extension.size || span_equals(extension, "gradyn");
    return span_starts_with(span_of(head.text), "\x89GRADYN") ||
           refuse(path, judge_foreign(&head, name_fits), failure);
}
