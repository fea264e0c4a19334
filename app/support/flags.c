/* Declares each flag once, with the parser of its value and its help. */
#include "support/flags.h"

#include "support/number.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { MOST_THREADS = 1024, MOST_COPIES = 1000000, MOST_DIGITS = 15 };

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

static bool parse_real(const char *text, void *field) {
    return number_parse_real(span_of(text), field) && isfinite(*(double *)field);
}

static bool parse_positive(const char *text, void *field) {
    return parse_real(text, field) && *(double *)field > 0;
}

static bool parse_not_negative(const char *text, void *field) {
    return parse_real(text, field) && *(double *)field >= 0;
}

static bool parse_share(const char *text, void *field) {
    return parse_not_negative(text, field) && *(double *)field < 1;
}

static bool parse_count(const char *text, void *field) {
    uint64_t count;
    if (!number_parse_count(span_of(text), &count) || count > INT64_MAX) return false;
    *(size_t *)field = (size_t)count;
    return true;
}

static bool parse_interval(const char *text, void *field) {
    return parse_count(text, field) && *(size_t *)field > 0;
}

static bool parse_frame(const char *text, void *field) {
    bool from_end = text[0] == '-';
    size_t count;
    if (!parse_interval(text + from_end, &count)) return false;
    *(int64_t *)field = from_end ? -(int64_t)count : (int64_t)count;
    return true;
}

/* The names become keys of JSON and of extended XYZ, so they may hold nothing that would need quotes. */
static bool parse_names(const char *text, void *field) {
    char *names = field;
    size_t size = 0;
    if (strlen(text) >= OPTIONS_NAMES_BYTES) return false;
    for (Span rest = span_of(text), name; span_next_field(&rest, ", ", &name); size += name.size) {
        for (size_t i = 0; i < name.size; i++)
            if (!isalnum((unsigned char)name.start[i]) && !strchr("_./-", name.start[i])) return false;
        if (size) names[size++] = ',';
        memcpy(names + size, name.start, name.size);
    }
    names[size] = '\0';
    return size > 0;
}

static bool parse_repeats(const char *text, void *field) {
    Repeats *repeats = field;
    return repeats->count < OPTIONS_MOST_REPEATS &&
           parse_text(text, (void *)&repeats->items[repeats->count++]);
}

static bool parse_lists(const char *text, void *field) {
    return text[strspn(text, ", ")] && parse_repeats(text, field);
}

static bool parse_damping(const char *text, void *field) {
    bool zero = span_equals_any_case(span_of(text), "zero");
    *(gradyn_damping *)field = zero ? GRADYN_DAMPING_ZERO : GRADYN_DAMPING_BJ;
    return zero || span_equals_any_case(span_of(text), "bj");
}

static bool parse_two_lengths(const char *text, void *field) {
    double *lengths = field;
    size_t size = strcspn(text, ",");
    return text[size] && number_parse_real(span_trim((Span){text, size}), lengths) &&
           number_parse_real(span_trim(span_of(text + size + 1)), lengths + 1) && lengths[0] > 0 &&
           lengths[1] > 0;
}

static bool parse_memory(const char *text, void *field) {
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1e3},  {"B", 1},    {"k", 1e3},      {"kB", 1e3},     {"M", 1e6},     {"MB", 1e6},
                 {"G", 1e9}, {"GB", 1e9}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
    size_t size = strlen(text);
    while (size && isalpha((unsigned char)text[size - 1])) size--;
    double amount;
    if (!number_parse_real(span_trim((Span){text, size}), &amount)) return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double bytes = amount * units[i].bytes;
        if (!span_equals_any_case(span_of(text + size), units[i].name) || !(bytes >= 1 && bytes < 1e15))
            continue;
        *(size_t *)field = (size_t)bytes;
        return true;
    }
    return false;
}

const char *options_ensemble_name(gradyn_ensemble ensemble) {
    return ensemble == GRADYN_NPT ? "npt" : ensemble == GRADYN_NVT ? "nvt" : "nve";
}

static bool parse_ensemble(const char *text, void *field) {
    for (gradyn_ensemble ensemble = GRADYN_NVE; ensemble <= GRADYN_NPT; ensemble++) {
        *(gradyn_ensemble *)field = ensemble;
        if (span_equals_any_case(span_of(text), options_ensemble_name(ensemble))) return true;
    }
    return false;
}

const char *options_thermostat_name(gradyn_thermostat thermostat) {
    return thermostat == GRADYN_CSVR ? "csvr" : "langevin";
}

static bool parse_thermostat(const char *text, void *field) {
    gradyn_thermostat *thermostat = field;
    *thermostat = span_equals_any_case(span_of(text), "csvr") ? GRADYN_CSVR : GRADYN_LANGEVIN;
    return span_equals_any_case(span_of(text), options_thermostat_name(*thermostat));
}

const char *options_barostat_name(gradyn_barostat barostat) {
    return barostat == GRADYN_FULL ? "full" : barostat == GRADYN_ANISO ? "aniso" : "iso";
}

static bool parse_barostat(const char *text, void *field) {
    for (gradyn_barostat barostat = GRADYN_ISO; barostat <= GRADYN_FULL; barostat++) {
        *(gradyn_barostat *)field = barostat;
        if (span_equals_any_case(span_of(text), options_barostat_name(barostat))) return true;
    }
    return false;
}

static bool parse_axes(const char *text, void *field) {
    bool *held = field;
    for (int axis = 0; axis < 3; axis++) held[axis] = strchr(text, "abc"[axis]);
    int count = held[0] + held[1] + held[2];
    return !text[strspn(text, "abc, ")] && count > 0 && count < 3;
}

static bool parse_digits(const char *text, void *field) {
    size_t count;
    if (!parse_interval(text, &count) || count > MOST_DIGITS) return false;
    *(int *)field = (int)count;
    return true;
}

static bool parse_reach(const char *text, void *field) {
    return parse_real(text, field) && *(double *)field >= 1 && *(double *)field <= 20;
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

const Flag flags[FLAG_COUNT] = {
    [FLAG_ARCH] = {"arch", 0, VALUE("NAME", parse_text, arch, "a target, such as x86-64-v3, sm_90 or gfx942"),
                   "compile for this target: x86-64-v3, sm_90, gfx942, ..."},
    [FLAG_OUTPUT] = {"output", 'o', VALUE("FILE", parse_text, output, "a file name"),
                     "write the result to FILE"},
    [FLAG_REPEAT] = {"repeat", 0,
                     VALUE("A,B,C", parse_repeat, repeat, "three positive integers, as in 2,2,1"),
                     "repeat the cell along its three vectors"},
    [FLAG_BATCH] = {"batch", 0, VALUE("N", parse_batch, batch, "an integer from 1 to 1000000"),
                    "take N structures at once (bench: 1; fit: 4)"},
    [FLAG_SKIN] = {"skin", 0, VALUE("S", parse_not_negative, skin, "a length in Å that is not negative"),
                   "reuse a neighbour list with a skin of S Å"},
    [FLAG_PROFILE] = {"profile", 0, SWITCH(profile), "show each kernel's time, arithmetic and bytes"},
    [FLAG_OUTPUTS] = {"outputs", 0,
                      VALUE("A,B", parse_names, outputs,
                            "names of letters, digits and _./-, as in charges,magmoms"),
                      "compute these further outputs of the model"},
    [FLAG_KEEP_GOING] = {"keep-going", 0, SWITCH(keep_going),
                         "report a frame that fails, and go on with the next"},
    [FLAG_FREE_ONLY] = {"free-only", 0, SWITCH(free_only), "move the atoms only where they are not fixed"},
    [FLAG_CELL] = {"cell", 0, SWITCH(cell), "relax the cell too"},
    [FLAG_FMAX] = {"fmax", 0, VALUE("F", parse_positive, fmax, "a force above 0, in eV/Å"),
                   "stop when no force is above F eV/Å (default 0.01)"},
    [FLAG_PRESSURE] = {"pressure", 0, VALUE("GPA", parse_real, pressure, "a pressure in GPa"),
                       "the outside pressure (default 0)"},
    [FLAG_METHOD] = {"method", 0, VALUE("NAME", parse_text, method, "lbfgs or fire"),
                     "lbfgs (default) or fire"},
    [FLAG_SYMMETRY] = {"symmetry", 0, SWITCH(symmetry), "keep the space group"},
    [FLAG_SYMPREC] = {"symprec", 0, VALUE("D", parse_positive, symprec, "a length above 0, in Å"),
                      "find that group to within D Å (default 1e-5)"},
    [FLAG_STEPS] = {"steps", 0, VALUE("N", parse_count, steps, "a number of steps"), "take up to N steps"},
    [FLAG_ENSEMBLE] = {"ensemble", 0, VALUE("NAME", parse_ensemble, ensemble, "nve, nvt or npt"),
                       "nve, nvt or npt"},
    [FLAG_TIMESTEP] = {"timestep", 0, VALUE("FS", parse_positive, timestep, "a time above 0, in fs"),
                       "the length of a step (default 1)"},
    [FLAG_TEMPERATURE] = {"temperature", 0,
                          VALUE("K", parse_not_negative, temperature,
                                "a temperature in K that is not negative"),
                          "of the thermostat, and of drawn velocities"},
    [FLAG_FINAL_TEMPERATURE] = {"final-temperature", 0,
                                VALUE("K", parse_not_negative, final_temperature,
                                      "a temperature in K that is not negative"),
                                "take the thermostat linearly to K"},
    [FLAG_RAMP_STEPS] = {"ramp-steps", 0, VALUE("N", parse_interval, ramp_steps, "a number of steps above 0"),
                         "do so in N steps (default: all)"},
    [FLAG_SEED] = {"seed", 0, VALUE("S", parse_count, seed, "an integer from 0 to 2^63 - 1"),
                   "of the random numbers (default 0)"},
    [FLAG_DRAW_VELOCITIES] = {"draw-velocities", 0, SWITCH(draw_velocities),
                              "ignore the velocities in STRUCTURE"},
    [FLAG_FREE_CENTER] = {"free-center", 0, SWITCH(free_center),
                          "let the thermostat move the centre of mass"},
    [FLAG_THERMOSTAT] = {"thermostat", 0, VALUE("NAME", parse_thermostat, thermostat, "langevin or csvr"),
                         "langevin (default), or csvr for diffusion"},
    [FLAG_THERMOSTAT_TIME] = {"thermostat-time", 0,
                              VALUE("FS", parse_positive, thermostat_time, "a time above 0, in fs"),
                              "the inverse of the friction (default 100)"},
    [FLAG_BAROSTAT] = {"barostat", 0, VALUE("NAME", parse_barostat, barostat, "iso, aniso or full"),
                       "iso (default), aniso (each length) or full (angles too)"},
    [FLAG_HOLD_AXES] = {"hold-axes", 0,
                        VALUE("AXES", parse_axes, hold_axes, "one or two of a, b and c, as in c or a,b"),
                        "keep these lattice vectors as they are, such as c"},
    [FLAG_BAROSTAT_TIME] = {"barostat-time", 0,
                            VALUE("FS", parse_positive, barostat_time, "a time above 0, in fs"),
                            "how slowly the cell responds (default 1000)"},
    [FLAG_MAX_MOVE] = {"max-move", 0, VALUE("D", parse_positive, max_move, "a length above 0, in Å"),
                       "stop if an atom moves more than D Å in a step (default 1)"},
    [FLAG_OUTPUT_EVERY] = {"output-every", 0,
                           VALUE("N", parse_interval, output_every, "a number of steps above 0"),
                           "write a frame every N steps (default 100)"},
    [FLAG_COLUMNS] = {"columns", 0, VALUE("A,B", parse_names, columns, "names of columns, as in pos,forces"),
                      "write only these columns, with elements and positions"},
    [FLAG_DIGITS] = {"digits", 0, VALUE("N", parse_digits, digits, "an integer from 1 to 15"),
                     "round the atoms' numbers to N decimals"},
    [FLAG_LOG] = {"log", 0, VALUE("CSV", parse_text, log, "a file name"),
                  "write energy, temperature and pressure to CSV"},
    [FLAG_LOG_EVERY] = {"log-every", 0, VALUE("N", parse_interval, log_every, "a number of steps above 0"),
                        "write a line of the log every N steps (default 1)"},
    [FLAG_PLOT] = {"plot", 0, VALUE("SVG", parse_text, plot, "a file name"), "draw the results in SVG"},
    [FLAG_MSD] = {"msd", 0, SWITCH(msd), "gather mean square displacements, for diffusion"},
    [FLAG_RDF] = {"rdf", 0, SWITCH(rdf), "gather radial distributions"},
    [FLAG_RDF_CUTOFF] = {"rdf-cutoff", 0, VALUE("R", parse_reach, rdf_cutoff, "a length from 1 to 20 Å"),
                         "up to R Å (default 8)"},
    [FLAG_SAMPLE_EVERY] = {"sample-every", 0,
                           VALUE("N", parse_interval, sample_every, "a number of steps above 0"),
                           "do so every N steps (default: msd 10, rdf 100)"},
    [FLAG_SAMPLE_FROM] = {"sample-from", 0, VALUE("STEP", parse_count, sample_from, "a step"),
                          "do so from this step on (default 0)"},
    [FLAG_UNCERTAIN] = {"uncertain", 0, VALUE("FILE", parse_text, uncertain, "a file name"),
                        "write frames on which the committee disagrees to FILE"},
    [FLAG_UNCERTAIN_ABOVE] = {"uncertain-above", 0,
                              VALUE("F", parse_not_negative, uncertain_above,
                                    "a force in eV/Å that is not negative"),
                              "those with a force deviation above F eV/Å"},
    [FLAG_UNCERTAIN_EVERY] = {"uncertain-every", 0,
                              VALUE("N", parse_interval, uncertain_every, "a number of steps above 0"),
                              "look only at every Nth step (default 1)"},
    [FLAG_CHECKPOINT] = {"checkpoint", 0, VALUE("FILE", parse_text, checkpoint, "a file name"),
                         "keep the checkpoint in FILE (default: beside the output)"},
    [FLAG_CHECKPOINT_EVERY] = {"checkpoint-every", 0,
                               VALUE("N", parse_interval, checkpoint_every, "a number of steps above 0"),
                               "write it every N steps (default: every 30 seconds)"},
    [FLAG_RESUME] = {"resume", 0, SWITCH(resume), "go on from the checkpoint, if there is one"},
    [FLAG_FORCE] = {"force", 0, SWITCH(force), "overwrite files that exist"},
    [FLAG_UNIX] = {"unix", 0, VALUE("NAME", parse_text, unix_socket, "a socket's name or path"),
                   "connect to the Unix socket /tmp/ipi_NAME, or to the path NAME"},
    [FLAG_CONNECT] = {"connect", 0, VALUE("HOST:PORT", parse_text, connect, "a host and a port"),
                      "connect to this server over TCP"},
    [FLAG_SIZE] = {"size", 0, VALUE("NAME", parse_text, size, "small, medium or large"),
                   "of the student: small, medium (default) or large"},
    [FLAG_CUTOFF] = {"cutoff", 0, VALUE("R", parse_reach, cutoff, "a length from 1 to 20 Å"),
                     "of the student, in Å (default: mostly 5)"},
    [FLAG_LABELLED] = {"labelled", 0, VALUE("XYZ", parse_text, labelled, "a file name"),
                       "write the model-labelled frames to XYZ"},
    [FLAG_MINUTES] = {"minutes", 0, VALUE("M", parse_positive, minutes, "a time above 0, in minutes"),
                      "work for M minutes (distill: 10)"},
    [FLAG_EPOCHS] = {"epochs", 0, VALUE("N", parse_interval, epochs, "a number of epochs above 0"),
                     "pass through the frames N times (default 20)"},
    [FLAG_TRAIN] = {"train", 0, VALUE("PATTERN", parse_text, train, "shell patterns, as in '*weight,*bias'"),
                    "change these initializers (default: the file's parameters)"},
    [FLAG_VALIDATION] = {"validation", 0, VALUE("DATA", parse_text, validation, "a file name"),
                         "pick the best epoch by these frames"},
    [FLAG_VALIDATION_SHARE] = {"validation-share", 0,
                               VALUE("S", parse_share, validation_share,
                                     "a share from 0 to below 1, as in 0.1"),
                               "or else by this share of DATA (default 0.1)"},
    [FLAG_REPLAY] = {"replay", 0, VALUE("DATA", parse_text, replay, "a file name"),
                     "mix these frames into each batch, against forgetting"},
    [FLAG_REPLAY_BATCH] = {"replay-batch", 0,
                           VALUE("N", parse_batch, replay_batch, "an integer from 1 to 1000000"),
                           "N of them (default: half of --batch)"},
    [FLAG_LEARNING_RATE] = {"learning-rate", 0,
                            VALUE("R", parse_positive, learning_rate, "a rate above 0, as in 1e-3"),
                            "Adam's rate at its peak (default 0.003)"},
    [FLAG_CLIP] = {"clip", 0, VALUE("L", parse_not_negative, clip, "a length that is not negative"),
                   "shorten a gradient to L (default 10; 0: never)"},
    [FLAG_AVERAGING] = {"averaging", 0,
                        VALUE("D", parse_share, averaging, "a decay from 0 to below 1, as in 0.99"),
                        "the decay of the weights' average (default 0.99; 0: none)"},
    [FLAG_ENERGY_WEIGHT] = {"energy-weight", 0,
                            VALUE("W", parse_not_negative, energy_weight, "a weight that is not negative"),
                            "of the energy per atom in the loss (default 10)"},
    [FLAG_FORCE_WEIGHT] = {"force-weight", 0,
                           VALUE("W", parse_not_negative, force_weight, "a weight that is not negative"),
                           "of the forces (default 1)"},
    [FLAG_STRESS_WEIGHT] = {"stress-weight", 0,
                            VALUE("W", parse_not_negative, stress_weight, "a weight that is not negative"),
                            "of the stress in eV/Å³ (default 100)"},
    [FLAG_NO_SHIFT] = {"no-shift", 0, SWITCH(no_shift), "do not shift each element's energy first"},
    [FLAG_ENERGY_KEY] = {"energy-key", 0, VALUE("NAME", parse_text, energy_key, "the name of a key, or none"),
                         "the key of the energy (default energy), or none"},
    [FLAG_FORCES_KEY] = {"forces-key", 0,
                         VALUE("NAME", parse_text, forces_key, "the name of a column, or none"),
                         "the column of the forces (default forces), or none"},
    [FLAG_STRESS_KEY] = {"stress-key", 0, VALUE("NAME", parse_text, stress_key, "the name of a key, or none"),
                         "the key of the stress in eV/Å³ (default stress), or none"},
    [FLAG_VIRIAL_KEY] = {"virial-key", 0, VALUE("NAME", parse_text, virial_key, "the name of a key"),
                         "or that of the virial in eV (default virial)"},
    [FLAG_CHARGE] = {"charge", 0, VALUE("Q", parse_real, charge, "a charge, in elementary charges"),
                     "the total charge (default: the frame's key, or 0)"},
    [FLAG_SPIN] = {"spin", 0, VALUE("S", parse_not_negative, spin, "a spin multiplicity, as 1 for a singlet"),
                   "the spin multiplicity (default: the frame's key, or 1)"},
    [FLAG_D3] = {"d3", 0,
                 VALUE("FUNCTIONAL", parse_text, d3, "a functional, such as pbe, or D3's parameters"),
                 "add D3 dispersion: pbe, r2scan, ..., or s8=..,a1=..,a2=.."},
    [FLAG_D3_DAMPING] = {"d3-damping", 0, VALUE("NAME", parse_damping, d3_damping, "bj or zero"),
                         "bj (default) or zero"},
    [FLAG_D3_CUTOFF] = {"d3-cutoff", 0,
                        VALUE("PAIR,CN", parse_two_lengths, d3_cutoffs,
                              "two lengths above 0 in Å, as in 20,12"),
                        "for pairs and coordination, in Å (default 31.75,21.17)"},
    [FLAG_ADD] = {"add", 0, VALUE("MODEL", parse_repeats, add, "a model, and serves at most 16 times"),
                  "add the energy of MODEL; may be repeated"},
    [FLAG_COMMITTEE] = {"committee", 0,
                        VALUE("A,B", parse_lists, committee, "models, and serves at most 16 times"),
                        "use the mean of MODEL and these, and give force_deviation"},
    [FLAG_COULOMB_ACCURACY] = {"coulomb-accuracy", 0,
                               VALUE("E", parse_positive, coulomb_accuracy, "a relative error, as in 1e-6"),
                               "of a model's Coulomb sum (default 1e-7; float64: 1e-10)"},
    [FLAG_FRAME] = {"frame", 0,
                    VALUE("N", parse_frame, frame, "a frame's number from 1, or from -1 at the end"),
                    "use only frame N of STRUCTURE; -1 is the last"},
    [FLAG_ELEMENTS] = {"elements", 0, VALUE("A,B", parse_text, elements, "element symbols, as in Si,C"),
                       "the element of each atom type, where the file names none"},
    [FLAG_TOPOLOGY] = {"topology", 0, VALUE("FILE", parse_text, topology, "a file name"),
                       "take the atoms of a DCD or XTC file from FILE"},
    [FLAG_FORMAT] = {"format", 0, VALUE("NAME", parse_text, format, "the name of a format"),
                     "read STRUCTURE as xyz, poscar, lammps, cif, pdb, dump, ..."},
    [FLAG_UNITS] = {"units", 0, VALUE("STYLE", parse_text, units, "a LAMMPS unit style, as metal or real"),
                    "the units of a LAMMPS data file: metal, real, ..."},
    [FLAG_MISSING_SITES] = {"allow-missing-sites", 0, SWITCH(allow_missing_sites),
                            "accept a CIF whose formula has an element with no site"},
    [FLAG_OUTPUT_FORMAT] = {"output-format", 0,
                            VALUE("NAME", parse_text, output_format, "the name of a format"),
                            "write FILE as xyz, poscar or lammps; md: xyz, dump, dcd, xtc"},
    [FLAG_MEMORY_PER_ATOM] = {"memory-per-atom", 0,
                              VALUE("KB", parse_memory, memory_per_atom,
                                    "an amount in kB or with a unit, as in 200 or 1.5MB"),
                              "recompute more, to fit an atom into this memory"},
    [FLAG_DEVICE] = {"device", 0,
                     VALUE("NAME", parse_device, device, "cpu, cuda, hip or opencl, with an optional :N"),
                     "cpu (default), cuda, hip or opencl; :N picks device N"},
    [FLAG_PRECISION] = {"precision", 0, VALUE("TYPE", parse_precision, precision, "float32 or float64"),
                        "float32 (default) or float64"},
    [FLAG_THREADS] = {"threads", 0, VALUE("N", parse_threads, threads, "an integer from 1 to 1024"),
                      "CPU threads (default: OMP_NUM_THREADS, or all cores)"},
    [FLAG_EXACT] = {"exact", 0, SWITCH(exact), "use no spline tables"},
    [FLAG_JSON] = {"json", 0, SWITCH(json), "print JSON, one object a line"},
    [FLAG_QUIET] = {"quiet", 0, SWITCH(quiet), "print no progress or hints"},
    [FLAG_HELP] = {"help", 'h', SWITCH(help), "print this help"},
    [FLAG_VERSION] = {"version", 0, SWITCH(version), "print the version"},
};
