/* Reads labels from a frame's keys and columns, in the spellings of ASE, MACE and QUIP. */
#include "fit/labels.h"

#include "formats/xyz_keys.h"
#include "support/console.h"
#include "support/geometry.h"
#include "support/number.h"

#include <math.h>
#include <string.h>

static bool is_none(const char *name) { return name && span_equals_any_case(span_of(name), "none"); }

bool labels_check_flags(const Options *options, Failure *failure) {
    if (options->stress_key && options->virial_key)
        return FAIL_USAGE(failure, "--stress-key and --virial-key name one label; give only one of them");
    if (options->stress_key && strcasestr(options->stress_key, "virial"))
        return FAIL_USAGE(failure, "a virial has another sign and unit than a stress; use --virial-key %s",
                          options->stress_key);
    if (options->virial_key && strcasestr(options->virial_key, "stress"))
        return FAIL_USAGE(failure, "a stress has another sign and unit than a virial; use --stress-key %s",
                          options->virial_key);
    return true;
}

/* Where names differ only in their letter case, the exact one wins. Python writes a missing value as None. */
static bool find_key(const Frame *frame, const char *name, Span *value) {
    if (is_none(name) || !frame_find_key(frame, name, value)) return false;
    size_t count;
    const Key *keys = frame_keys(frame, &count);
    for (size_t i = 0; i < count; i++) {
        Span text = span_of(frame_string(frame, keys[i].entry));
        XyzEntry entry;
        if (!strcmp(frame_string(frame, keys[i].name), name) && xyz_keys_next(&text, &entry))
            *value = span_trim(xyz_keys_unquote(entry.value));
    }
    return !span_equals(*value, "None");
}

/* Stores up to nine numbers, and counts all. */
static bool parse_numbers(const char *name, Span text, double values[9], size_t *count, Failure *failure) {
    /* ASE writes a nested list in this way. */
    if (span_starts_with(text, "_JSON ")) text = span_between(text.start + 6, text.start + text.size);
    *count = 0;
    for (Span item; span_next_field(&text, XYZ_ARRAY_SEPARATORS, &item); ++*count) {
        double value;
        bool is_number = number_parse_real(item, &value);
        if (!is_number || !isfinite(value))
            return FAIL(failure, "the key %.60s holds '%.*s', which is not %s", name, SPAN_SHOWN(item),
                        is_number ? "finite" : "a number");
        if (*count < 9) values[*count] = value;
    }
    return true;
}

static bool read_energy(const Frame *frame, const Options *options, FrameLabels *labels, Failure *failure) {
    const char *name = options->energy_key ? options->energy_key : "energy";
    Span text;
    double values[9];
    size_t count;
    if (!find_key(frame, name, &text)) return true;
    if (!parse_numbers(name, text, values, &count, failure)) return false;
    if (count != 1)
        return FAIL(failure, "the key %.60s must be one number, not '%.*s'", name, SPAN_SHOWN(text));
    labels->energy = values[0];
    return labels->has[LABEL_ENERGY] = true;
}

static bool read_stress(const Frame *frame, const Options *options, FrameLabels *labels, Failure *failure) {
    static const size_t voigt[9] = {0, 5, 4, 5, 1, 3, 4, 3, 2};
    const char *name = options->stress_key   ? options->stress_key
                       : options->virial_key ? options->virial_key
                                             : "stress";
    Span text;
    bool is_virial = options->virial_key, is_found = find_key(frame, name, &text);
    if (!is_found && !options->stress_key && !options->virial_key)
        is_virial = is_found = find_key(frame, name = "virial", &text);
    double values[9];
    size_t count;
    if (!is_found) return true;
    if (!parse_numbers(name, text, values, &count, failure)) return false;
    if (count != 6 && count != 9)
        return FAIL(
            failure,
            "the key %.60s needs 9 numbers, or 6 in the order xx yy zz yz xz xy, within quotes; it has %zu",
            name, count);
    bool has_stress = (frame->periodic[0] || frame->periodic[1] || frame->periodic[2]) &&
                      geometry_has_volume(ITEMS(frame->cell));
    double unit = is_virial && has_stress ? -fabs(geometry_determinant(ITEMS(frame->cell))) : 1;
    for (size_t i = 0; i < 9; i++) labels->stress[i] = values[count == 6 ? voigt[i] : i] / unit;
    labels->dropped_stress = !has_stress;
    labels->has[LABEL_STRESS] = has_stress;
    return true;
}

static const Column *find_column(const Frame *frame, const char *name) {
    size_t count;
    const Column *columns = frame_columns(frame, &count), *found = NULL;
    for (size_t i = 0; !is_none(name) && i < count; i++) {
        const char *own = frame_string(frame, columns[i].name);
        if (!strcmp(own, name)) return &columns[i];
        if (span_equals_any_case(span_of(own), name)) found = &columns[i];
    }
    return found;
}

static bool read_forces(const Frame *frame, const Options *options, FrameLabels *labels, Buffer *forces,
                        Failure *failure) {
    const Column *wanted = find_column(frame, options->forces_key ? options->forces_key : "forces");
    if (!wanted && !options->forces_key) wanted = find_column(frame, "force");
    if (!wanted) return true;
    const char *name = frame_string(frame, wanted->name), *field = buffer_text(&frame->fields);
    if (wanted->width != 3 || !strchr("RI", wanted->type))
        return FAIL(failure, "the column %.60s is %c:%zu, but forces are R:3", name, wanted->type,
                    wanted->width);
    size_t count;
    const Column *columns = frame_columns(frame, &count);
    for (size_t atom = 0; atom < frame->atoms; atom++) {
        for (const Column *column = columns; column < columns + count; column++) {
            for (size_t i = 0; i < column->width; i++, field += strlen(field) + 1) {
                double value;
                if (column != wanted) continue;
                if (!number_parse_real(span_of(field), &value) || !isfinite(value))
                    return FAIL(failure, "the column %.60s holds '%.60s' for atom %zu, which is not finite",
                                name, field, atom);
                buffer_append(forces, &value, sizeof value);
            }
        }
    }
    return labels->has[LABEL_FORCES] = true;
}

typedef struct {
    char text[600];
} NameList;

/* The frame's keys, or its columns, that have `part` in their names; or "". */
static NameList list_names(const Frame *frame, bool of_columns, const char *part) {
    NameList list = {""};
    size_t key_count, column_count;
    const Key *keys = frame_keys(frame, &key_count);
    const Column *columns = frame_columns(frame, &column_count);
    for (size_t i = 0; i < (of_columns ? column_count : key_count); i++) {
        const char *name = frame_string(frame, of_columns ? columns[i].name : keys[i].name);
        size_t size = strlen(list.text);
        if (!(of_columns && columns[i].hidden) && strcasestr(name, part))
            snprintf(list.text + size, sizeof list.text - size, "%s%.60s", size ? ", " : "", name);
    }
    return list;
}

static const char *or_none(const NameList *list) { return *list->text ? list->text : "none"; }

bool labels_read(const Frame *frame, const Options *options, FrameLabels *labels, Buffer *forces,
                 Failure *failure) {
    *labels = (FrameLabels){0};
    if (!read_energy(frame, options, labels, failure) ||
        !read_forces(frame, options, labels, forces, failure) ||
        !read_stress(frame, options, labels, failure))
        return false;
    if (labels->has[LABEL_ENERGY] || labels->has[LABEL_FORCES] || labels->has[LABEL_STRESS]) return true;
    NameList keys = list_names(frame, false, ""), columns = list_names(frame, true, "");
    return FAIL(failure,
                "it has no label: no key '%.60s', no column '%.60s' and no stress (its keys: %s; its further "
                "columns: %s); --energy-key, --forces-key and --stress-key name others",
                options->energy_key ? options->energy_key : "energy",
                options->forces_key ? options->forces_key : "forces", or_none(&keys), or_none(&columns));
}

bool labels_judge_absent(LabelKind kind, const char *file, const Frame *frame, const Options *options,
                         Failure *failure) {
    const struct {
        LabelKind kind;
        const char *flag, *given, *part;
    } spellings[] = {{LABEL_ENERGY, "energy", options->energy_key, "energy"},
                     {LABEL_FORCES, "forces", options->forces_key, "force"},
                     {LABEL_STRESS, "stress", options->stress_key, "stress"},
                     {LABEL_STRESS, "virial", options->virial_key, "virial"}};
    bool is_column = kind == LABEL_FORCES;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (spellings[i].kind != kind || !spellings[i].given) continue;
        NameList names = list_names(frame, is_column, "");
        return is_none(spellings[i].given) ||
               FAIL(failure, "no frame of %s has the %s '%.60s' that --%s-key names (frame %zu has: %s)",
                    file, is_column ? "column" : "key", spellings[i].given, spellings[i].flag, frame->ordinal,
                    or_none(&names));
    }
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        NameList names = list_names(frame, is_column, spellings[i].part);
        if (spellings[i].kind == kind && *names.text)
            console_warn("no frame of %s gives '%s', so %s goes unused; --%s-key names another %s", file,
                         spellings[i].flag, names.text, spellings[i].flag, is_column ? "column" : "key");
    }
    return true;
}
