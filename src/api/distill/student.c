/* The student's architecture.
 *
 * Each layer sums amplitudes on pairs, times spherical harmonics, into an atom's *moments*. Products of the
 * moments that a rotation leaves alone update the atom's scalar features, and those in turn scale the moments
 * that the atom sends to its neighbours in the next layer.
 *
 * The design follows what gradyn compiles well. No dense layer runs on pairs. Whatever depends on the length
 * depends on nothing else, so that it is one table, in training too; the elements enter as factors. */
#include "api/distill/student.h"

#include "api/distill/sketch.h"
#include "api/motion/motion.h"
#include "base/numbers.h"

enum { MOST_LAYERS = 3, MOST_DEGREE = 3, GAUSSIANS = 12 };

typedef struct {
    int layers;
    int64_t channels;         /* Of each degree from 1 on. */
    int64_t scalars;          /* The channels of degree 0. */
    int64_t width;            /* Of an atom's scalar features. */
    int degrees[MOST_LAYERS]; /* The highest that each layer sums, */
    int sent[MOST_LAYERS];    /* and the highest that it sends on. */
} Build;

static const Build builds[] = {
    [GRADYN_STUDENT_SMALL] = {2, 8, 16, 32, {2, 2}, {1}},
    [GRADYN_STUDENT_MEDIUM] = {2, 16, 32, 64, {3, 2}, {2}},
    [GRADYN_STUDENT_LARGE] = {3, 32, 64, 96, {3, 2, 2}, {2, 2}},
};

typedef struct {
    Sketch *sketch;
    const Build *build;
    const Habitat *habitat;
    uint64_t seed;
    long tensors;    /* How many have been drawn. */
    Text parameters; /* Their names. */
    int layer;       /* The one being written. */

    Blob centers, neighbors, atom_count;
    Blob kinds, couples;             /* The element's number among the student's, [atoms]; of two, [pairs]. */
    Blob lengths, basis;             /* [pairs, 1] and [pairs, GAUSSIANS] */
    Blob harmonics[MOST_DEGREE + 1]; /* [pairs, 2 degree + 1, 1] */
    Blob features;                   /* [atoms, width] */
    Blob sent[MOST_DEGREE + 1];      /* [atoms, 2 degree + 1, channels] from the layer before, or NULL. */
} Student;

/* Arithmetic */

static Blob add(Student *student, Blob a, Blob b) { return a ? NODE(student->sketch, "Add", a, b) : b; }
static Blob times(Student *student, Blob a, Blob b) { return NODE(student->sketch, "Mul", a, b); }

static Blob scaled(Student *student, Blob a, double factor) {
    return times(student, a, sketch_real(student->sketch, factor));
}

static Blob plus(Student *student, Blob a, double number) {
    return add(student, a, sketch_real(student->sketch, number));
}

static Blob silu(Student *student, Blob a) { return times(student, a, NODE(student->sketch, "Sigmoid", a)); }
static Blob rows(Student *student, Blob table, Blob index) {
    return NODE(student->sketch, "Gather", table, index);
}

static Blob with_axis(Student *student, Blob a, int64_t axis) {
    return NODE(student->sketch, "Unsqueeze", a, sketch_integers(student->sketch, SHORT_LIST(axis)));
}

/* Sums over the second axis, and drops it. */
static Blob contract(Student *student, Blob a) {
    return NODE_WITH(student->sketch, "ReduceSum", ((NodeSetting){.name = "keepdims"}), a,
                     sketch_integers(student->sketch, SHORT_LIST(1)));
}

/* Along the second axis. `parts` ends with NULL. */
static Blob join(Student *student, const Blob *parts) {
    return sketch_node(student->sketch, "Concat", (NodeSetting){.name = "axis", .integer = 1}, parts);
}

/* From [pairs, ...] to [atoms, ...], where `row` is the shape of the dots. */
static Blob sum_by_center(Student *student, Blob values, ShortList row) {
    Sketch *sketch = student->sketch;
    Blob shape = NODE_WITH(sketch, "Concat", ((NodeSetting){.name = "axis"}), student->atom_count,
                           sketch_integers(sketch, row));
    Blob zeros = NODE(sketch, "ConstantOfShape", shape), index = with_axis(student, student->centers, 1);
    return NODE_WITH(sketch, "ScatterND", ((NodeSetting){.name = "reduction", .text = "add"}), zeros, index,
                     values);
}

/* (1 - x²)³, which meets 0 at x = 1 with its first two derivatives, and stays there. */
static Blob fade(Student *student, Blob x) {
    Blob gap = NODE(student->sketch, "Relu", plus(student, scaled(student, times(student, x, x), -1), 1));
    return times(student, gap, times(student, gap, gap));
}

/* Weights */

/* A matrix that training changes. Its entries are drawn from a normal distribution about 0. */
static Blob weights(Student *student, const char *role, int64_t height, int64_t width, double spread) {
    Arena *arena = student->sketch->arena;
    long count = height * width;
    double *numbers = NEW(arena, double, (size_t)count + 2);
    for (long i = 0; i < count; i += 3) motion_draw(numbers + i, (long)student->seed, 0, student->tensors, i);
    for (long i = 0; i < count; i++) numbers[i] *= spread;
    student->tensors++;
    const char *name = student->layer ? text_format(arena, "layer%d.%s", student->layer, role) : role;
    text_add(&student->parameters, "%s%s", student->parameters.size ? "," : "", name);
    return sketch_reals(student->sketch, name, SHORT_LIST(height, width), numbers);
}

static const char *of_degree(const Student *student, const char *role, int degree) {
    return text_format(student->sketch->arena, "%s%d", role, degree);
}

/* A linear map of the last axis, which at first keeps the size of the numbers. */
static Blob dense(Student *student, const char *role, Blob a, int64_t inputs, int64_t outputs) {
    Blob matrix = scaled(student, weights(student, role, inputs, outputs, 1), 1 / sqrt((double)inputs));
    return NODE(student->sketch, "MatMul", a, matrix);
}

static Blob by_element(Student *student, const char *role, int64_t width, double spread) {
    int64_t kinds = (int64_t)student->habitat->element_count;
    return rows(student, weights(student, role, kinds, width, spread), student->kinds);
}

static Blob by_couple(Student *student, const char *role, int64_t width, double spread) {
    int64_t kinds = (int64_t)student->habitat->element_count;
    return rows(student, weights(student, role, kinds * kinds, width, spread), student->couples);
}

/* Learned functions of the length, which vanish at the cutoff. */
static Blob radial(Student *student, const char *role, int64_t width) {
    return dense(student, role, student->basis, GAUSSIANS, width);
}

/* Geometry */

static void write_harmonics(Student *student, Blob directions) {
    /* Each is factor × the sum of its monomials. The squares of one degree sum to 1. */
    static const struct {
        int degree;
        double squared_factor;
        struct {
            double coefficient;
            const char *axes;
        } monomials[2];
    } polynomials[] = {
        {2, 3, {{1, "xy"}}},
        {2, 3, {{1, "yz"}}},
        {2, 3, {{1, "xz"}}},
        {2, 0.25, {{3, "zz"}, {-1, ""}}},
        {2, 0.75, {{1, "xx"}, {-1, "yy"}}},
        {3, 15, {{1, "xyz"}}},
        {3, 0.625, {{3, "xxy"}, {-1, "yyy"}}},
        {3, 0.625, {{1, "xxx"}, {-3, "yyx"}}},
        {3, 0.375, {{5, "zzx"}, {-1, "x"}}},
        {3, 0.375, {{5, "zzy"}, {-1, "y"}}},
        {3, 0.25, {{5, "zzz"}, {-3, "z"}}},
        {3, 3.75, {{1, "xxz"}, {-1, "yyz"}}},
    };
    Sketch *sketch = student->sketch;
    Blob axes[3], parts[MOST_DEGREE + 1][2 * MOST_DEGREE + 2] = {{0}};
    size_t counts[MOST_DEGREE + 1] = {0};
    for (int axis = 0; axis < 3; axis++)
        axes[axis] = NODE_WITH(sketch, "Gather", ((NodeSetting){.name = "axis", .integer = 1}), directions,
                               sketch_integers(sketch, SHORT_LIST(axis)));
    for (size_t i = 0; i < COUNT_OF(polynomials); i++) {
        Blob sum = NULL;
        for (size_t k = 0; k < 2 && polynomials[i].monomials[k].axes; k++) {
            Blob product = sketch_real(sketch, polynomials[i].monomials[k].coefficient *
                                                   sqrt(polynomials[i].squared_factor));
            for (const char *axis = polynomials[i].monomials[k].axes; *axis; axis++)
                product = times(student, product, axes[*axis - 'x']);
            sum = add(student, sum, product);
        }
        parts[polynomials[i].degree][counts[polynomials[i].degree]++] = sum;
    }
    student->harmonics[1] = with_axis(student, directions, 2);
    for (int degree = 2; degree <= student->build->degrees[0]; degree++)
        student->harmonics[degree] = with_axis(student, join(student, parts[degree]), 2);
}

/* Gaussians in log(r⁴ + r₀⁴). They are narrowest where bonds are, and level off below the shortest distance
 * that was seen, so that a squeezed pair looks like a close one. */
static void write_basis(Student *student) {
    Sketch *sketch = student->sketch;
    const Habitat *habitat = student->habitat;
    double shortest = habitat->cutoff / 2;
    for (size_t i = 0; i < habitat->element_count * habitat->element_count; i++)
        shortest = fmin(shortest, habitat->closest[i]);
    double level = pow(0.7 * shortest, 4), first = log(2 * level),
           last = log(pow(habitat->cutoff, 4) + level);
    double step = (last - first) / (GAUSSIANS - 1), spread = 1.5 * step, peaks[GAUSSIANS];
    for (int i = 0; i < GAUSSIANS; i++) peaks[i] = first + step * i;

    Blob square = times(student, student->lengths, student->lengths);
    Blob place = NODE(sketch, "Log", plus(student, times(student, square, square), level));
    Blob offsets = NODE(sketch, "Sub", place, sketch_reals(sketch, NULL, SHORT_LIST(GAUSSIANS), peaks));
    Blob bells =
        NODE(sketch, "Exp", scaled(student, times(student, offsets, offsets), -0.5 / (spread * spread)));
    /* A sum over the neighbours is then of the order of 1. */
    double size = 4.2 / sqrt(fmax(habitat->neighbors, 4));
    Blob envelope = fade(student, scaled(student, square, 1 / (habitat->cutoff * habitat->cutoff)));
    student->basis = times(student, bells, scaled(student, envelope, size));
}

static void write_inputs(Student *student) {
    Sketch *sketch = student->sketch;
    const Habitat *habitat = student->habitat;
    Blob numbers = sketch_input(sketch, "numbers", ONNX_INT64, "atoms", 0);
    student->centers = sketch_input(sketch, "centers", ONNX_INT64, "pairs", 0);
    student->neighbors = sketch_input(sketch, "neighbors", ONNX_INT64, "pairs", 0);
    Blob vectors = sketch_input(sketch, "vectors", ONNX_FLOAT, "pairs", 3);
    student->atom_count = NODE(sketch, "Shape", numbers);

    int64_t kinds[GRADYN_ELEMENT_SLOTS] = {0}, count = (int64_t)habitat->element_count;
    for (int64_t kind = 0; kind < count; kind++) kinds[habitat->elements[kind]] = kind;
    student->kinds = rows(student, sketch_integers(sketch, (ShortList){kinds, COUNT_OF(kinds)}), numbers);
    Blob start = times(student, rows(student, student->kinds, student->centers),
                       sketch_integers(sketch, SHORT_LIST(count)));
    student->couples = add(student, start, rows(student, student->kinds, student->neighbors));

    Blob square = contract(student, times(student, vectors, vectors));
    student->lengths = with_axis(student, NODE(sketch, "Sqrt", square), 1);
    write_harmonics(student, NODE(sketch, "Div", vectors, student->lengths));
    write_basis(student);
}

/* The screened repulsion of the nuclei, by Ziegler, Biersack and Littmark's formula, as [atoms, 1]. For each
 * couple of elements it fades out just beyond the shortest distance that was seen. */
static Blob write_core(Student *student) {
    static const double shares[] = {0.18175, 0.50986, 0.28022, 0.02817};
    static const double decays[] = {3.19980, 0.94229, 0.40290, 0.20162};
    const double coulomb = 14.399645478, screening_length = 0.4685, furthest = 3; /* eV Å, Å and Å. */
    Sketch *sketch = student->sketch;
    const Habitat *habitat = student->habitat;
    size_t kinds = habitat->element_count, couples = kinds * kinds;
    double *strengths = NEW(sketch->arena, double, 3 * couples);
    double *screenings = strengths + couples, *inverse_reaches = screenings + couples;
    for (size_t i = 0; i < couples; i++) {
        int32_t a = habitat->elements[i / kinds], b = habitat->elements[i % kinds];
        strengths[i] = coulomb * a * b / 2; /* Each pair is listed twice. */
        screenings[i] = (pow(a, 0.23) + pow(b, 0.23)) / screening_length;
        inverse_reaches[i] = 1 / fmin(1.1 * habitat->closest[i], fmin(furthest, habitat->cutoff));
    }
    ShortList shape = SHORT_LIST((int64_t)couples, 1);
    Blob strength = rows(student, sketch_reals(sketch, "core.strength", shape, strengths), student->couples);
    Blob screening =
        rows(student, sketch_reals(sketch, "core.screening", shape, screenings), student->couples);
    Blob inverse_reach =
        rows(student, sketch_reals(sketch, "core.inverse_reach", shape, inverse_reaches), student->couples);

    Blob reduced = times(student, student->lengths, screening), screen = NULL;
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        screen = add(student, screen,
                     scaled(student, NODE(sketch, "Exp", scaled(student, reduced, -decays[i])), shares[i]));
    Blob repulsion = NODE(sketch, "Div", times(student, strength, screen), student->lengths);
    Blob faded = times(student, repulsion, fade(student, times(student, student->lengths, inverse_reach)));
    return sum_by_center(student, faded, SHORT_LIST(1));
}

/* Layers */

/* What a pair carries: in the first layer its two elements, and later its neighbour's features. */
static Blob write_message(Student *student, int degree, int64_t width) {
    if (student->layer == 1) return by_couple(student, of_degree(student, "couples", degree), width, 1);
    Blob offered =
        dense(student, of_degree(student, "send", degree), student->features, student->build->width, width);
    return rows(student, offered, student->neighbors);
}

/* Fills `moments` from degree 1 on. Returns the neighbours' moments as seen along the bonds and summed, or
 * NULL if they send none. */
static Blob write_moments(Student *student, Blob *moments) {
    int64_t channels = student->build->channels;
    Blob arrived[MOST_DEGREE + 1] = {0}, along = NULL;
    for (int degree = 1; degree <= MOST_DEGREE && student->sent[degree]; degree++) {
        arrived[degree] = rows(student, student->sent[degree], student->neighbors);
        Blob projection = contract(student, times(student, arrived[degree], student->harmonics[degree]));
        along =
            add(student, along,
                times(student, projection, radial(student, of_degree(student, "along", degree), channels)));
    }
    for (int degree = 1; degree <= student->build->degrees[student->layer - 1]; degree++) {
        Blob amplitudes = times(student, write_message(student, degree, channels),
                                radial(student, of_degree(student, "radial", degree), channels));
        if (along)
            amplitudes = add(
                student, amplitudes,
                times(student, along, weights(student, of_degree(student, "turn", degree), 1, channels, 1)));
        Blob terms = times(student, with_axis(student, amplitudes, 1), student->harmonics[degree]);
        if (arrived[degree]) {
            Blob carried =
                with_axis(student, radial(student, of_degree(student, "carry", degree), channels), 1);
            terms = add(student, terms, times(student, carried, arrived[degree]));
        }
        moments[degree] = add(student, student->sent[degree],
                              sum_by_center(student, terms, SHORT_LIST(2 * degree + 1, channels)));
    }
    return along ? sum_by_center(student, along, SHORT_LIST(channels)) : NULL;
}

/* Leaves small numbers as they are, and keeps all within ±4. The learned energy is then bounded, and no
 * squeezed geometry can outbid the core. */
static Blob bounded(Student *student, Blob a) {
    Blob size =
        NODE(student->sketch, "Sqrt", plus(student, scaled(student, times(student, a, a), 1.0 / 16), 1));
    return NODE(student->sketch, "Div", a, size);
}

static void write_layer(Student *student) {
    const Build *build = student->build;
    int64_t channels = build->channels, width = build->width;
    int degrees = build->degrees[student->layer - 1];
    Blob moments[MOST_DEGREE + 1] = {0}, invariants[MOST_DEGREE + 3] = {0};
    Blob amplitudes =
        times(student, write_message(student, 0, build->scalars), radial(student, "radial0", build->scalars));
    invariants[0] = sum_by_center(student, amplitudes, SHORT_LIST(build->scalars));
    Blob along = invariants[degrees + 1] = write_moments(student, moments);
    for (int degree = 1; degree <= degrees; degree++) {
        Blob mixed = dense(student, of_degree(student, "mix", degree), moments[degree], channels, channels);
        invariants[degree] = contract(student, times(student, moments[degree], mixed));
    }
    int64_t count = build->scalars + channels * (degrees + (along != NULL));
    Blob seen = dense(student, "see", bounded(student, join(student, invariants)), count, width);
    Blob own = student->layer == 1 ? by_element(student, "bias", width, 1)
                                   : dense(student, "recall", student->features, width, width);
    Blob update = dense(student, "update", silu(student, add(student, seen, own)), width, width);
    student->features = add(student, student->features, update);

    for (int degree = 1; degree <= MOST_DEGREE; degree++) {
        student->sent[degree] = NULL;
        if (degree > build->sent[student->layer - 1]) continue;
        Blob gate = dense(student, of_degree(student, "gate", degree), student->features, width, channels);
        Blob mixed = dense(student, of_degree(student, "pass", degree), moments[degree], channels, channels);
        student->sent[degree] = times(student, mixed, with_axis(student, gate, 1));
    }
}

/* Returns [atoms, 1]. The learned part starts small, in units of the typical force times 1 Å. */
static Blob write_readout(Student *student) {
    Sketch *sketch = student->sketch;
    const Habitat *habitat = student->habitat;
    int64_t width = student->build->width;
    Blob hidden = silu(student, dense(student, "readout.hidden", student->features, width, width));
    Blob learned =
        contract(student, times(student, hidden, by_element(student, "readout.elements", width, 0.3)));
    double references[GRADYN_ELEMENT_SLOTS];
    for (size_t kind = 0; kind < habitat->element_count; kind++) references[kind] = habitat->energy;
    Blob table =
        sketch_reals(sketch, "element_energies", SHORT_LIST((int64_t)habitat->element_count), references);
    return add(student, scaled(student, learned, habitat->force / sqrt((double)width)),
               rows(student, table, student->kinds));
}

Bytes student_write(Arena *arena, gradyn_student_size size, const Habitat *habitat, uint64_t seed) {
    Sketch sketch = sketch_begin(arena);
    Student student = {.sketch = &sketch,
                       .build = &builds[size],
                       .habitat = habitat,
                       .seed = seed,
                       .parameters = {.arena = arena}};
    write_inputs(&student);
    student.features = by_element(&student, "embedding", student.build->width, 1);
    for (student.layer = 1; student.layer <= student.build->layers; student.layer++) write_layer(&student);
    student.layer = 0;
    Blob learned = write_readout(&student), core = contract(&student, write_core(&student));
    sketch_output(&sketch, "energies", add(&student, learned, core), "atoms");

    Text elements = {.arena = arena};
    for (size_t kind = 0; kind < habitat->element_count; kind++)
        text_add(&elements, "%s%d", kind ? "," : "", habitat->elements[kind]);
    sketch_metadata(&sketch, "cutoff", numbers_write(habitat->cutoff).text);
    sketch_metadata(&sketch, "elements", elements.bytes);
    sketch_metadata(&sketch, "parameters", student.parameters.bytes);
    return sketch_finish(&sketch, "student");
}
