/* Parses the flags and operands of the command line. */
#ifndef APP_SUPPORT_OPTIONS_H
#define APP_SUPPORT_OPTIONS_H

#include "gradyn.h"
#include "support/failure.h"

#include <stdio.h>

/* A command's own flags come first; every command takes those from FLAG_DEVICE on. */
typedef enum {
    FLAG_ARCH,
    FLAG_OUTPUT,
    FLAG_REPEAT,
    FLAG_BATCH,
    FLAG_SKIN,
    FLAG_PROFILE,
    FLAG_OUTPUTS,
    FLAG_KEEP_GOING,
    FLAG_FREE_ONLY,
    FLAG_CELL,
    FLAG_FMAX,
    FLAG_PRESSURE,
    FLAG_METHOD,
    FLAG_SYMMETRY,
    FLAG_SYMPREC,
    FLAG_STEPS,
    FLAG_ENSEMBLE,
    FLAG_TIMESTEP,
    FLAG_TEMPERATURE,
    FLAG_FINAL_TEMPERATURE,
    FLAG_RAMP_STEPS,
    FLAG_SEED,
    FLAG_DRAW_VELOCITIES,
    FLAG_FREE_CENTER,
    FLAG_THERMOSTAT,
    FLAG_THERMOSTAT_TIME,
    FLAG_BAROSTAT,
    FLAG_HOLD_AXES,
    FLAG_BAROSTAT_TIME,
    FLAG_MAX_MOVE,
    FLAG_OUTPUT_EVERY,
    FLAG_COLUMNS,
    FLAG_DIGITS,
    FLAG_LOG,
    FLAG_LOG_EVERY,
    FLAG_PLOT,
    FLAG_MSD,
    FLAG_RDF,
    FLAG_RDF_CUTOFF,
    FLAG_SAMPLE_EVERY,
    FLAG_SAMPLE_FROM,
    FLAG_UNCERTAIN,
    FLAG_UNCERTAIN_ABOVE,
    FLAG_UNCERTAIN_EVERY,
    FLAG_CHECKPOINT,
    FLAG_CHECKPOINT_EVERY,
    FLAG_RESUME,
    FLAG_FORCE,
    FLAG_UNIX,
    FLAG_CONNECT,
    FLAG_SIZE,
    FLAG_CUTOFF,
    FLAG_LABELLED,
    FLAG_MINUTES,
    FLAG_EPOCHS,
    FLAG_TRAIN,
    FLAG_VALIDATION,
    FLAG_VALIDATION_SHARE,
    FLAG_REPLAY,
    FLAG_REPLAY_BATCH,
    FLAG_LEARNING_RATE,
    FLAG_CLIP,
    FLAG_AVERAGING,
    FLAG_ENERGY_WEIGHT,
    FLAG_FORCE_WEIGHT,
    FLAG_STRESS_WEIGHT,
    FLAG_NO_SHIFT,
    FLAG_ENERGY_KEY,
    FLAG_FORCES_KEY,
    FLAG_STRESS_KEY,
    FLAG_VIRIAL_KEY,
    FLAG_CHARGE,
    FLAG_SPIN,
    FLAG_D3,
    FLAG_D3_DAMPING,
    FLAG_D3_CUTOFF,
    FLAG_ADD,
    FLAG_COMMITTEE,
    FLAG_COULOMB_ACCURACY,
    FLAG_FRAME,
    FLAG_ELEMENTS,
    FLAG_TOPOLOGY,
    FLAG_FORMAT,
    FLAG_UNITS,
    FLAG_MISSING_SITES,
    FLAG_OUTPUT_FORMAT,
    FLAG_MEMORY_PER_ATOM,
    FLAG_DEVICE,
    FLAG_PRECISION,
    FLAG_THREADS,
    FLAG_EXACT,
    FLAG_JSON,
    FLAG_QUIET,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_COUNT
} FlagId;

__extension__ typedef unsigned __int128 FlagSet;
_Static_assert(FLAG_COUNT < 128, "a FlagSet has a bit for each flag");

enum { OPTIONS_NAMES_BYTES = 1024, OPTIONS_MOST_REPEATS = 16 };

/* The values of a flag that may be repeated. */
typedef struct {
    const char *items[OPTIONS_MOST_REPEATS];
    size_t count;
} Repeats;

#define FLAG_BIT(id) ((FlagSet)1 << (id))
/* From one flag through another, in the order above. */
#define FLAG_RANGE(first, last) (2 * FLAG_BIT(last) - FLAG_BIT(first))
#define COMMON_FLAGS (FLAG_BIT(FLAG_COUNT) - FLAG_BIT(FLAG_DEVICE))

/* Strings point into the program's arguments. */
typedef struct {
    const char **words; /* The command and its operands, and then NULL. */
    FlagSet given;
    const char *arch, *output, *device; /* NULL if not given. */
    size_t repeat[3], batch;
    double skin;           /* Å. With 0, every call searches for neighbours. */
    double fmax, pressure; /* eV/Å and GPa. */
    size_t steps;
    const char *method, *unix_socket, *connect, *elements, *topology, *format,
        *output_format; /* NULL if not given. */
    const char *units;  /* The LAMMPS unit style of a data file, or NULL. Its reader checks the name. */
    bool allow_missing_sites;
    int64_t frame; /* From 1, or from -1 at the end. 0: not given. */
    double charge, spin;
    const char *d3; /* NULL if not given. */
    gradyn_damping d3_damping;
    double d3_cutoffs[2], coulomb_accuracy; /* 0 if not given. */
    Repeats add, committee;                 /* Each value of `committee` is a list, with commas. */
    char outputs[OPTIONS_NAMES_BYTES];      /* Names, separated by commas alone. */
    size_t memory_per_atom;                 /* Bytes. */
    bool cell, force, profile, keep_going, free_only;
    bool symmetry;
    double symprec; /* Å. */
    gradyn_ensemble ensemble;
    gradyn_thermostat thermostat;
    gradyn_barostat barostat;
    bool hold_axes[3];
    double final_temperature;
    size_t ramp_steps;                 /* 0 if not given. */
    char columns[OPTIONS_NAMES_BYTES]; /* As `outputs`. */
    int digits;                        /* 0 if not given. */
    bool msd, rdf;
    double rdf_cutoff;                /* Å. */
    size_t sample_every, sample_from; /* 0 if not given. */
    const char *uncertain;            /* NULL if not given. */
    double uncertain_above;           /* eV/Å. */
    size_t uncertain_every;
    double timestep, thermostat_time, barostat_time; /* fs. */
    double temperature, max_move;                    /* K and Å. */
    size_t seed, output_every, log_every, checkpoint_every;
    const char *log, *plot, *checkpoint; /* NULL if not given. */
    bool draw_velocities, free_center, resume;
    const char *energy_key, *forces_key, *stress_key, *virial_key; /* NULL if not given. */
    const char *size, *train, *validation, *replay;                /* NULL if not given. */
    size_t epochs, replay_batch;                                   /* 0 if not given. */
    double minutes, learning_rate;                                 /* 0 if not given. */
    double validation_share, clip, averaging, energy_weight, force_weight, stress_weight;
    bool no_shift;
    double cutoff;        /* Å. 0 if not given. */
    const char *labelled; /* NULL if not given. */
    gradyn_precision precision;
    int threads; /* 0: the library's choice. */
    bool exact, json, quiet, help, version;
} Options;

/* `arguments` excludes the program's name. Flags may come anywhere before `--`. `words` is zeroed
 * room for count + 2 of them. */
bool options_parse(int count, char *const *arguments, const char **words, Options *options, Failure *failure);

/* Fails if a flag was given that is neither common nor in `own`, or one of `required` was not. */
bool options_check(const Options *options, FlagSet own, FlagSet required, Failure *failure);

/* Prints a line of help for each flag in the set. */
void options_print_help(FILE *stream, FlagSet set);
/* Prints " [-o FILE]" and the like for each flag in the set, with no brackets if it is required. */
void options_print_synopsis(FILE *stream, FlagSet set, FlagSet required);

const char *options_precision_name(gradyn_precision precision);
const char *options_ensemble_name(gradyn_ensemble ensemble);
const char *options_thermostat_name(gradyn_thermostat thermostat);
const char *options_barostat_name(gradyn_barostat barostat);

/* The steps that md takes to reach --final-temperature, or 0 without that flag. */
size_t options_ramp_steps(const Options *options);
/* Whether md's barostat changes the cell's shape. */
bool options_deform_cell(const Options *options);

#endif
