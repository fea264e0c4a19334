/* The compiler's passes, in order: from an imported potential to a plan. */
#ifndef COMPILER_COMPILE_H
#define COMPILER_COMPILE_H

#include "compiler/array/array.h"
#include "compiler/emit/emit.h"
#include "compiler/front/cuda/lang.h"
#include "compiler/front/onnx/contract.h"
#include "compiler/spline/spline.h"
#include "runtime/device.h"

/* What a compile's arenas may hold together. */
#define COMPILE_MEMORY_LIMIT ((size_t)8 << 30)

typedef struct {
    const Device *device;
    const char *arch; /* As in DeviceFacts. */
    Target target;
    bool exact, hessians, halo; /* As in gradyn_options. */
    const char *outputs;
    size_t memory_per_atom;
    const char *dump; /* A folder for the program after each pass, or NULL. */
    Passes passes;    /* Of nests that the plan holds, beside any row program. */
    void (*notify)(void *context, gradyn_notice notice, const char *text);
    void *notify_context;
} Settings;

/* How code is shaped for a device: for the CPU, for the processor at hand. */
Target compile_target(const Device *device, const char *arch, gradyn_precision precision);

/* The caller frees the plan. Nothing fails after it is allocated. */
Plan *compile_potential(const Settings *settings, const Imported *imported);
/* The same for any row program, with its derivatives already taken. Its arrays are numbered from
 * ARRAY_FIRST_FREE, and an index takes two numbers. A wide output owns its lanes up to target_pad. */
Plan *compile_program(const Settings *settings, const Potential *frame, const ScheduledOutput *outputs,
                      size_t count);

/* The same for a potential that is the text of a kernel. It computes in float64 if that text does. */
Plan *compile_kernel_potential(Trap *trap, const Settings *given, const Source *source);

/* ports.c */

typedef struct {
    LIST(PlanPort) ports;
    LIST(PlanTerm) terms;
    OutputList outputs; /* What the program must write for them. */
} Ports;

Ports compile_ports(const Target *target, const Imported *imported);
/* Describes the arrays that the runtime fills for a potential, given those that its programs use. A pair has
 * so many weights for the tables, which is 0 if they are not filled. */
void compile_describe_lists(Plan *head, bool has_tables, uint32_t weights);

/* assemble.c */

/* Tables that several plans of one trainer read, fitted before any of them is scheduled. */
typedef struct {
    Values definitions;
    Splines splines; /* Its lanes are theirs, side by side. */
} SharedTables;

/* A finished row program. Only a potential has more than outputs. */
typedef struct {
    const ScheduledOutput *outputs;
    size_t count;
    Plan head;
    Value keep;
    Ports ports;
    const Plan *coulomb_plan; /* Or NULL. */
    uint32_t coulomb_phase;   /* The first that may read the potentials. */
    /* For training. The second gets the constants that are learned. */
    const SharedTables *shared;
    Bindings *bindings;
} Finished;

/* Schedules the outputs, emits and builds their code, and completes the plan. */
Plan *compile_assemble(const Settings *settings, const Potential *potential, const Finished *finished);

/* The same for a plan that holds only the settings' passes. */
Plan *compile_nests(Trap *trap, const Settings *settings, const Plan *head);

/* The same for a plan that is only the code of one source. */
Plan *compile_fixed(const Settings *settings, Arena *arena, const Plan *head, Text source);

/* The same for sections that are finished but for the code. The head has their sizes. */
Plan *compile_sections(const Settings *settings, Arena *arena, const Plan *head,
                       const void *const sections[SECTION_COUNT], Texts sources);

/* arrays.c */

/* The plan checks those of the first `demands` that depend on measures. */
Plan *compile_arrays(const Settings *settings, Arrays *arrays, size_t demands, const Array *outputs,
                     size_t count);

/* compile.c: the stages of compile_potential, between which a trainer's compile steps in */

typedef struct {
    const Settings *settings;
    const Potential *potential;
    Value *results;
    size_t passes; /* That have run. */
    /* With a Coulomb sum: the result that it is given, and the input that it fills. */
    const Value *charges;
    Value potentials;
} Pipeline;

/* A potential that is ready to be differentiated. Its results are its further outputs, and then the energy.
 */
typedef struct {
    Pipeline pipeline;
    Finished finished;
} Simplified;

Simplified compile_simplify(const Settings *settings, const Imported *imported);
Plan *compile_forces(const Imported *imported, Simplified *model);
/* Applies a pass, if there is one, to so many results, then checks and dumps them. */
void compile_pass(Pipeline *pipeline, const char *name,
                  void (*pass)(const Potential *potential, Value *results, size_t count), size_t count);
/* Those that follow all derivatives. */
void compile_last_passes(Pipeline *pipeline, size_t count);
/* Takes the part that depends on the element alone out of the energy, and adds it to `energies`, by species.
 * Reference energies can be thousands of eV, and float32 would drown the rest. */
Value compile_take_element_energies(const Imported *imported, double *energies);

/* far.c */

typedef enum { FAR_KIND_COULOMB, FAR_KIND_D3_BJ, FAR_KIND_D3_ZERO } FarKind;

Plan *compile_far(Trap *trap, const Settings *given, FarKind kind);

/* report.c */

void compile_notify(const Settings *settings, gradyn_notice notice, const char *format, ...)
    PRINTF_LIKE(3, 4);
void compile_dump(const Settings *settings, const char *name, Text text);
/* A schedule's buffers and steps. */
void compile_print_schedule(Text *text, const Schedule *schedule, size_t first_kernel);

/* tables.c */

typedef struct {
    LIST(PlanTable) tables;
    LIST(Schedule) schedules; /* The model's, then the exact program of each table. */
    Splines splines;          /* All zero if the tables are not filled. */
    TablePlaces places;
    /* For the tables of couples. */
    LIST(PlanFunction) functions;
    const Plan *exact_plan;
} Tables;

Tables compile_tables(const Settings *settings, const Potential *potential, const Finished *finished,
                      const Schedule *model, Constants *constants);
/* Fits the functions that the results read, with the weights as they are now. */
SharedTables compile_shared_tables(const Settings *settings, const Potential *potential, double cutoff,
                                   const Value *results, size_t count);
/* The first lane of a function among them. */
size_t compile_shared_lane(const Graph *graph, const SharedTables *tables, Value definition);

/* couples.c */

/* Replaces functions that read the elements of a sample with what they are for one couple. */
void compile_for_couple(const Potential *potential, Value *values, size_t count, uint32_t center,
                        uint32_t neighbor);
/* Moves functions of the sample to DOMAIN_FIRST_FREE, where they read the arrays of the exact plan. */
void compile_at_distances(const Potential *potential, Value *values, size_t count);
/* Compiles the plan that samples the tables' `functions`, and sets their columns. `values` is
 * [order][function]. */
void compile_exact_plan(const Settings *settings, const Potential *potential, Tables *tables, Value *values,
                        uint32_t orders);

#endif
