/* The eval command: the energy, forces and stress of every frame. */
#include "calculator.h"
#include "command.h"
#include "console.h"
#include "input.h"
#include "json.h"
#include "output.h"

#include <math.h>

enum { MOST_ATOMS_LISTED = 32 };

static const double gigapascals_per_unit = 160.2176634; /* In 1 eV/Å³. */

typedef struct {
    const Options *options;
    const Format *format; /* Of the output; NULL without -o. */
    Input input;
    Output output;
    Calculator calculator;
    bool left_out_atoms;
} Run;

static void print_json(const Frame *frame, const gradyn_result *result) {
    Json json = json_begin_line(stdout);
    json_count(&json, "pairs", result->pairs);
    json_real(&json, "energy", result->energy);
    json_reals(&json, "energies", result->energies, frame->atoms);
    json_matrix(&json, "forces", result->forces, frame->atoms, 3);
    if (result->has_stress)
        json_matrix(&json, "stress", (const double *)result->stress, 3, 3);
    else
        json_null(&json, "stress");
    json_end_line(&json);
}

/* Keeps a value that rounds to zero from being shown as -0.000000. */
static double shown(double value) { return fabs(value) <= 5e-7 ? 0 : value; }

static void print_largest_force(const Frame *frame, const gradyn_result *result) {
    size_t strongest = 0;
    double largest = 0;
    for (size_t atom = 0; atom < frame->atoms; atom++) {
        const double *force = result->forces + 3 * atom;
        double size = sqrt(force[0] * force[0] + force[1] * force[1] + force[2] * force[2]);
        if (size > largest) largest = size, strongest = atom;
    }
    printf("  largest force  %.6f eV/Å, on atom %zu (%s)\n", largest, strongest,
           gradyn_element_symbol(frame->numbers[strongest]));
}

static void print_stress(const gradyn_result *result) {
    if (!result->has_stress) {
        puts("  stress         none: nothing is periodic, or the cell has no volume");
        return;
    }
    const double(*stress)[3] = result->stress;
    printf("  pressure       %.6f GPa\n",
           shown(-(stress[0][0] + stress[1][1] + stress[2][2]) / 3 * gigapascals_per_unit));
    for (int row = 0; row < 3; row++) {
        printf("  %-12s", row ? "" : "stress (GPa)");
        for (int column = 0; column < 3; column++)
            printf(" %12.6f", shown(stress[row][column] * gigapascals_per_unit));
        putchar('\n');
    }
}

static void print_atoms(const Frame *frame, const gradyn_result *result) {
    puts("\n  atom       energy (eV)    fx (eV/Å)    fy (eV/Å)    fz (eV/Å)");
    for (size_t atom = 0; atom < frame->atoms; atom++) {
        const double *force = result->forces + 3 * atom;
        printf("  %4zu %-2s %14.6f %12.6f %12.6f %12.6f\n", atom, gradyn_element_symbol(frame->numbers[atom]),
               shown(result->energies[atom]), shown(force[0]), shown(force[1]), shown(force[2]));
    }
}

static void print_summary(Run *run) {
    const Frame *frame = &run->input.frame;
    const gradyn_result *result = &run->calculator.result;
    printf("%sframe %zu: %zu atom%s, %zu pairs\n", frame->ordinal > 1 ? "\n" : "", frame->ordinal,
           frame->atoms, frame->atoms == 1 ? "" : "s", result->pairs);
    printf("  energy         %.6f eV (%.6f eV/atom)\n", shown(result->energy),
           shown(result->energy / (double)frame->atoms));
    print_largest_force(frame, result);
    print_stress(result);
    if (run->format) return;
    if (frame->atoms <= MOST_ATOMS_LISTED)
        print_atoms(frame, result);
    else
        run->left_out_atoms = true;
}

static bool report(Run *run, Failure *failure) {
    const Frame *frame = &run->input.frame;
    if (run->format) {
        run->format->write(run->output.stream, frame, &run->calculator.result);
        if (!output_flush(run->output.stream, run->output.name, failure)) return false;
    }
    if (run->options->json)
        print_json(frame, &run->calculator.result);
    else if (!run->format || (run->output.stream != stdout && !run->options->quiet))
        print_summary(run);
    return output_flush(stdout, "standard output", failure);
}

static bool evaluate_frames(Run *run, Failure *failure) {
    ReadResult result = READ_OK;
    for (; result == READ_OK; result = input_next(&run->input, failure)) {
        if (!calculator_evaluate(&run->calculator, &run->input.frame, failure))
            return input_blame(&run->input, failure);
        if (!report(run, failure)) return false;
    }
    if (result == READ_FAILED) return false;
    if (run->left_out_atoms && !run->options->quiet)
        console_say("", "for every atom's energy and force, add --json or -o FILE.extxyz");
    return !run->format || output_commit(&run->output, failure);
}

/* Whatever can fail quickly comes before the load, which may compile for many seconds. */
static bool run_eval(const char *const *operands, const Options *options, Failure *failure) {
    Run run = {.options = options};
    const char *output = options->output;
    bool done = (!output || command_output_format(output, options, &run.format, failure)) &&
                input_open(&run.input, operands[1], failure) && input_check_all(&run.input, failure) &&
                (!output || output_open(&run.output, output, failure)) &&
                calculator_load(&run.calculator, operands[0], options, failure) &&
                calculator_start(&run.calculator, options, 0, failure) && evaluate_frames(&run, failure);
    calculator_free(&run.calculator);
    output_close(&run.output);
    input_close(&run.input);
    return done;
}

const Command command_eval = {
    .name = "eval",
    .operands = {"MODEL", "STRUCTURE"},
    .flags = FLAG_BIT(FLAG_OUTPUT),
    .summary = "compute the energy, forces and stress of each frame",
    .details = "Computes the energy, forces and stress of each frame of STRUCTURE, an XYZ or\n"
               "extended XYZ file (- is standard input), with MODEL, an ONNX file.\n"
               "It prints a summary; --json and -o give every number in full.",
    .run = run_eval,
};
