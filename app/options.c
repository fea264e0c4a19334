/* Declares each flag once, and derives its parsing and its help from that. */
#include "options.h"

#include "number.h"

#include <math.h>
#include <string.h>

enum { MOST_THREADS = 1024, MOST_COPIES = 1000000 };

typedef struct {
    const char *name;
    char letter;             /* Of the short form, or 0. */
    const char *placeholder; /* Of the value; NULL for a switch. */
    bool (*parse)(const char *text, void *field);
    size_t field; /* An offset into Options. */
    const char *expects;
    const char *help;
} Flag;

static bool parse_switch(const char *text, void *field) {
    (void)text;
    *(bool *)field = true;
    return true;
}

static bool parse_text(const char *text, void *field) {
    *(const char **)field = text;
    return text[0] != '\0';
}

static bool parse_repeat(const char *text, void *field) {
    for (int axis = 0; axis < 3; axis++) {
        size_t size = strcspn(text, ",");
        uint64_t count;
        if (!number_parse_count((Span){text, size}, &count) || count < 1 || count > INT32_MAX) return false;
        if (text[size] != (axis < 2 ? ',' : '\0')) return false;
        ((size_t *)field)[axis] = (size_t)count;
        text += size + 1;
    }
    return true;
}

static bool parse_batch(const char *text, void *field) {
    uint64_t count;
    if (!number_parse_count(span_of(text), &count) || count < 1 || count > MOST_COPIES) return false;
    *(size_t *)field = (size_t)count;
    return true;
}

static bool parse_length(const char *text, void *field) {
    double *length = field;
    return number_parse_real(span_of(text), length) && *length >= 0 && isfinite(*length);
}

static bool parse_real(const char *text, void *field) {
    return number_parse_real(span_of(text), field) && isfinite(*(double *)field);
}

static bool parse_positive(const char *text, void *field) {
    return parse_real(text, field) && *(double *)field > 0;
}

static bool parse_count(const char *text, void *field) {
    uint64_t count;
    if (!number_parse_count(span_of(text), &count) || count > INT64_MAX) return false;
    *(size_t *)field = (size_t)count;
    return true;
}

/* Whether a device that is spelled right is there is for the library to say. */
static bool parse_device(const char *text, void *field) {
    static const char *const kinds[] = {"cpu", "cuda", "hip", "opencl"};
    Span kind = {text, strcspn(text, ":")};
    uint64_t index;
    *(const char **)field = text;
    if (text[kind.size] && !number_parse_count(span_of(text + kind.size + 1), &index)) return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (span_equals(kind, kinds[i])) return true;
    return false;
}

const char *options_precision_name(gradyn_precision precision) {
    return precision == GRADYN_FLOAT64 ? "float64" : "float32";
}

static bool parse_precision(const char *text, void *field) {
    gradyn_precision *precision = field;
    *precision = strcmp(text, "float64") == 0 ? GRADYN_FLOAT64 : GRADYN_FLOAT32;
    return strcmp(text, options_precision_name(*precision)) == 0;
}

static bool parse_threads(const char *text, void *field) {
    uint64_t count;
    if (!number_parse_count(span_of(text), &count) || count < 1 || count > MOST_THREADS) return false;
    *(int *)field = (int)count;
    return true;
}

#define VALUE(placeholder, parse, field, expects) placeholder, parse, offsetof(Options, field), expects
#define SWITCH(field) NULL, parse_switch, offsetof(Options, field), NULL

static const Flag flags[FLAG_COUNT] = {
    [FLAG_ARCH] = {"arch", 0, VALUE("NAME", parse_text, arch, "a GPU architecture, such as sm_90 or gfx942"),
                   "compile for this GPU architecture: sm_90, gfx942, ..."},
    [FLAG_OUTPUT] = {"output", 'o', VALUE("FILE", parse_text, output, "a file name"),
                     "write the result to FILE"},
    [FLAG_REPEAT] = {"repeat", 0,
                     VALUE("A,B,C", parse_repeat, repeat, "three positive integers, as in 2,2,1"),
                     "repeat the cell along its three vectors"},
    [FLAG_BATCH] = {"batch", 0, VALUE("N", parse_batch, batch, "an integer from 1 to 1000000"),
                    "evaluate N copies of the structure in one call"},
    [FLAG_SKIN] = {"skin", 0, VALUE("S", parse_length, skin, "a length in Å that is not negative"),
                   "reuse a neighbour list with a skin of S Å"},
    [FLAG_CELL] = {"cell", 0, SWITCH(cell), "relax the cell too"},
    [FLAG_FMAX] = {"fmax", 0, VALUE("F", parse_positive, fmax, "a force above 0, in eV/Å"),
                   "stop when no force is above F eV/Å (default 0.01)"},
    [FLAG_PRESSURE] = {"pressure", 0, VALUE("GPA", parse_real, pressure, "a pressure in GPa"),
                       "the outside pressure (default 0)"},
    [FLAG_METHOD] = {"method", 0, VALUE("NAME", parse_text, method, "lbfgs or fire"),
                     "lbfgs (default) or fire"},
    [FLAG_STEPS] = {"steps", 0, VALUE("N", parse_count, steps, "a number of steps"), "take up to N steps"},
    [FLAG_FORCE] = {"force", 0, SWITCH(force), "overwrite files that exist"},
    [FLAG_UNIX] = {"unix", 0, VALUE("NAME", parse_text, unix_socket, "a socket's name or path"),
                   "connect to the Unix socket /tmp/ipi_NAME, or to the path NAME"},
    [FLAG_CONNECT] = {"connect", 0, VALUE("HOST:PORT", parse_text, connect, "a host and a port"),
                      "connect to this server over TCP"},
    [FLAG_ELEMENTS] = {"elements", 0, VALUE("A,B", parse_text, elements, "element symbols, as in Si,C"),
                       "the element of each atom type, where the file names none"},
    [FLAG_FORMAT] = {"format", 0, VALUE("NAME", parse_text, format, "the name of a format"),
                     "read STRUCTURE as xyz, poscar, lammps, cif or pdb"},
    [FLAG_OUTPUT_FORMAT] = {"output-format", 0,
                            VALUE("NAME", parse_text, output_format, "the name of a format"),
                            "write FILE as xyz, poscar or lammps"},
    [FLAG_DEVICE] = {"device", 0,
                     VALUE("NAME", parse_device, device, "cpu, cuda, hip or opencl, with an optional :N"),
                     "cpu (default), cuda, hip or opencl; :N picks device N"},
    [FLAG_PRECISION] = {"precision", 0, VALUE("TYPE", parse_precision, precision, "float32 or float64"),
                        "float32 (default) or float64"},
    [FLAG_THREADS] = {"threads", 0, VALUE("N", parse_threads, threads, "an integer from 1 to 1024"),
                      "CPU threads (default: one for each core)"},
    [FLAG_EXACT] = {"exact", 0, SWITCH(exact), "use no spline tables"},
    [FLAG_JSON] = {"json", 0, SWITCH(json), "print JSON, one object a line"},
    [FLAG_QUIET] = {"quiet", 0, SWITCH(quiet), "print no progress or hints"},
    [FLAG_HELP] = {"help", 'h', SWITCH(help), "print this help"},
    [FLAG_VERSION] = {"version", 0, SWITCH(version), "print the version"},
};

/* Splits --name=value, -xvalue or -x=value. `value` is NULL if none is attached. */
static FlagId find_flag(const char *argument, Span *spelling, const char **value) {
    bool is_long = argument[1] == '-';
    *spelling = (Span){argument, is_long ? strcspn(argument, "=") : 2};
    const char *rest = argument + spelling->size;
    *value = *rest ? rest + (*rest == '=') : NULL;
    Span name = {argument + 2, spelling->size - 2};
    for (FlagId id = 0; id < FLAG_COUNT; id++) {
        if (is_long ? span_equals(name, flags[id].name) : flags[id].letter == argument[1]) return id;
    }
    return FLAG_COUNT;
}

/* Parses the flag at *at, and moves on to its value if that is the next argument. */
static bool parse_flag(int count, char *const *arguments, int *at, Options *options, Failure *failure) {
    Span spelling;
    const char *value;
    FlagId id = find_flag(arguments[*at], &spelling, &value);
    if (id == FLAG_COUNT) return FAIL_USAGE(failure, "unknown flag '%s'", arguments[*at]);
    const Flag *flag = &flags[id];
    if (!flag->placeholder && value) return FAIL_USAGE(failure, "%.*s takes no value", SPAN_SHOWN(spelling));
    if (flag->placeholder && !value) {
        /* `-o --json` is a forgotten value, not a file name. */
        if (*at + 1 == count || strncmp(arguments[*at + 1], "--", 2) == 0)
            return FAIL_USAGE(failure, "%.*s needs %s", SPAN_SHOWN(spelling), flag->expects);
        value = arguments[++*at];
    }
    if (!flag->parse(value, (char *)options + flag->field))
        return FAIL_USAGE(failure, "%.*s needs %s, not '%s'", SPAN_SHOWN(spelling), flag->expects, value);
    options->given |= FLAG_BIT(id);
    return true;
}

bool options_parse(int count, char *const *arguments, Options *options, Failure *failure) {
    *options = (Options){.repeat = {1, 1, 1}, .batch = 1};
    size_t words = 0;
    bool flags_ended = false;
    for (int at = 0; at < count; at++) {
        const char *argument = arguments[at];
        if (flags_ended || argument[0] != '-' || !argument[1]) {
            if (words < COUNT_OF(options->words)) options->words[words++] = argument;
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (!parse_flag(count, arguments, &at, options, failure)) {
            return false;
        }
    }
    return true;
}

bool options_check(const Options *options, FlagSet own, FlagSet required, Failure *failure) {
    for (FlagId id = 0; id < FLAG_COUNT; id++) {
        if (options->given & ~(own | COMMON_FLAGS) & FLAG_BIT(id))
            return FAIL_USAGE(failure, "%s does not take --%s", options->words[0], flags[id].name);
        if (~options->given & required & FLAG_BIT(id))
            return FAIL_USAGE(failure, "%s needs --%s %s", options->words[0], flags[id].name,
                              flags[id].placeholder);
    }
    return true;
}

void options_print_help(FILE *stream, FlagSet set) {
    for (FlagId id = 0; id < FLAG_COUNT; id++) {
        if (!(set & FLAG_BIT(id))) continue;
        const Flag *flag = &flags[id];
        char spelling[64];
        snprintf(spelling, sizeof spelling, "--%s %s", flag->name,
                 flag->placeholder ? flag->placeholder : "");
        if (flag->letter)
            fprintf(stream, "  -%c, %-18s%s\n", flag->letter, spelling, flag->help);
        else
            fprintf(stream, "      %-18s%s\n", spelling, flag->help);
    }
}

void options_print_synopsis(FILE *stream, FlagSet set, FlagSet required) {
    for (FlagId id = 0; id < FLAG_COUNT; id++) {
        if (!(set & FLAG_BIT(id))) continue;
        const Flag *flag = &flags[id];
        bool optional = !(required & FLAG_BIT(id));
        fputs(optional ? " [" : " ", stream);
        if (flag->letter)
            fprintf(stream, "-%c", flag->letter);
        else
            fprintf(stream, "--%s", flag->name);
        if (flag->placeholder) fprintf(stream, " %s", flag->placeholder);
        if (optional) fputc(']', stream);
    }
}
