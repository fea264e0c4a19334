/* Trains the student on batches of labelled frames. */
#include "api/distill/pupil.h"

#include "api/fit/scoring.h"
#include "api/motion/motion.h"
#include "base/matrix.h"

enum { BATCH_ATOMS = 100, CENTERING_FRAMES = 200, WRITING_BYTES = 1 << 30 };
/* Three times this rate can wreck the network. Long runs slow down further, so that the weights' random walk
 * does not carry them far from the order of 1. */
static const double peak_rate = 0.03, slowing_steps = 10000;
/* Most gradients are about this long or longer, so a batch with a wild frame counts no more than others. */
static const double clip = 0.02, averaging = 0.99;

enum { SHUFFLING = 1 }; /* Tells these random numbers from those of the trips. */

typedef struct {
    Pupil *pupil;
    const Habitat *habitat;
    const gradyn_options *options;
} Enrolment;

static void enrol(Trap *trap, void *context) {
    const Enrolment *enrolment = context;
    const gradyn_distill_options *options = enrolment->pupil->options;
    Bytes file = student_write(arena_create(trap), options->size, enrolment->habitat, options->seed);
    gradyn_trainer_options training = {.struct_size = sizeof training, .threads = options->threads};
    gradyn_error error;
    if (gradyn_trainer_load_bytes("the student", file.bytes, file.size, enrolment->options, &training,
                                  &enrolment->pupil->trainer, &error))
        trap_throw(trap, &error);
}

/* The loss is in units of the typical force. The errors of the energy and of the virial grow as the root of
 * the number of atoms, and count about as much as those of the forces times 1 Å. */
static gradyn_loss weigh_loss(const gradyn_structure *system, const Habitat *habitat) {
    double unit = 1 / (habitat->force * habitat->force), atoms = (double)system->atoms;
    double room = fabs(matrix_determinant(&system->cell[0][0])) / atoms;
    return (gradyn_loss){.struct_size = sizeof(gradyn_loss),
                         .energy_weight = unit * fmin(atoms, 100) / 2,
                         .force_weight = unit,
                         .stress_weight = unit * room * room};
}

gradyn_status pupil_open(Pupil *pupil, const Habitat *habitat, const gradyn_options *options,
                         gradyn_error *error) {
    gradyn_trainer_info info = {.struct_size = sizeof info};
    gradyn_status status =
        trap_run("the student", WRITING_BYTES, enrol, &(Enrolment){pupil, habitat, options}, error);
    if (status || (status = gradyn_trainer_describe(pupil->trainer, &info, error)) ||
        (status = optimizer_create(&pupil->optimizer, info.weights, error)))
        return status;
    pupil->loss = weigh_loss(pupil->system, habitat);
    pupil->loss.gradient = pupil->optimizer.gradient;
    pupil->batch = size_min(size_max((BATCH_ATOMS + pupil->system->atoms - 1) / pupil->system->atoms, 2),
                            PUPIL_LARGEST_BATCH);
    return gradyn_trainer_get_weights(pupil->trainer, info.weights, pupil->optimizer.weights, error);
}

void pupil_close(Pupil *pupil) {
    gradyn_trainer_free(pupil->trainer);
    optimizer_free(&pupil->optimizer);
}

/* One turn of Fisher and Yates's shuffle. Frames that were added meanwhile join the pass under way. */
static const Specimen *draw(Pupil *pupil, Specimens *frames, size_t place) {
    if (pupil->seen == frames->count) pupil->seen = 0;
    unsigned words[4] = {(unsigned)place, (unsigned)pupil->optimizer.steps, SHUFFLING};
    motion_scramble(words, pupil->options->seed);
    size_t pick = pupil->seen + words[0] % (frames->count - pupil->seen);
    Specimen *picked = frames->items[pick];
    frames->items[pick] = frames->items[pupil->seen];
    return frames->items[pupil->seen++] = picked;
}

gradyn_status pupil_step(Pupil *pupil, Specimens *frames, double done, gradyn_error *error) {
    Optimizer *optimizer = &pupil->optimizer;
    gradyn_labelled batch[PUPIL_LARGEST_BATCH];
    for (size_t i = 0; i < pupil->batch; i++)
        batch[i] = specimen_frame(draw(pupil, frames, i), pupil->system);
    pupil->averaged = false;
    gradyn_status status =
        gradyn_trainer_set_weights(pupil->trainer, optimizer->count, optimizer->weights, error);
    if (status || (status = gradyn_trainer_loss(pupil->trainer, batch, pupil->batch, &pupil->loss, error)))
        return status;
    double rate = peak_rate * optimizer_schedule(done) / sqrt(1 + (double)optimizer->steps / slowing_steps);
    OptimizerStep step = {.rate = rate, .clip = clip, .averaging = averaging};
    return optimizer_step(optimizer, step, error);
}

static gradyn_status use_average(Pupil *pupil, gradyn_error *error) {
    if (pupil->averaged) return GRADYN_OK;
    gradyn_status status =
        gradyn_trainer_set_weights(pupil->trainer, pupil->optimizer.count, pupil->optimizer.average, error);
    pupil->averaged = !status;
    return status;
}

typedef struct {
    const Pupil *pupil;
    const Specimens *frames;
    double excess; /* Of the student's energies over the teacher's, summed. */
} Exam;

static int read_frame(void *context, size_t index, gradyn_labelled *frame) {
    const Exam *exam = context;
    *frame = specimen_frame(exam->frames->items[index], exam->pupil->system);
    return 0;
}

static void note_excess(void *context, size_t index, const gradyn_labelled *frame,
                        const gradyn_result *result) {
    (void)index;
    ((Exam *)context)->excess += result->energy - *frame->energy;
}

static gradyn_status predict(void *trainer, const gradyn_labelled *frame, gradyn_result *result,
                             gradyn_error *error) {
    return gradyn_trainer_evaluate(trainer, frame, result, error);
}

static gradyn_status examine(Pupil *pupil, Exam *exam, size_t count, Scorecard *card, gradyn_error *error) {
    gradyn_frames frames = {.struct_size = sizeof frames,
                            .count = count,
                            .read = read_frame,
                            .context = exam,
                            .name = "the labelled frames",
                            .first = 1};
    ScoringJob job = {.frames = &frames,
                      .count = count,
                      .options = {.struct_size = sizeof job.options, .each = note_excess, .context = exam}};
    gradyn_status status = use_average(pupil, error);
    return status ? status : scoring_run((Predictor){predict, pupil->trainer}, job, card, error);
}

gradyn_status pupil_score(Pupil *pupil, const Specimens *frames, gradyn_score_row *scores,
                          gradyn_error *error) {
    Scorecard card = {0};
    gradyn_status status = examine(pupil, &(Exam){pupil, frames, 0}, frames->count, &card, error);
    if (!status) *scores = scorecard_row(&card.all);
    return status;
}

gradyn_status pupil_center(Pupil *pupil, const Specimens *frames, gradyn_error *error) {
    const gradyn_structure *system = pupil->system;
    Scorecard card = {0};
    Exam exam = {pupil, frames, 0};
    gradyn_status status = examine(pupil, &exam, size_min(frames->count, CENTERING_FRAMES), &card, error);
    for (int32_t number = 1; number < GRADYN_ELEMENT_SLOTS && !status; number++)
        if (card.elements[number].atoms)
            status = gradyn_trainer_set_shift(
                pupil->trainer, number, -exam.excess / (double)(card.all.frames * system->atoms), error);
    return status;
}

gradyn_status pupil_save(Pupil *pupil, const char *path, gradyn_error *error) {
    gradyn_status status = use_average(pupil, error);
    return status ? status : gradyn_trainer_save(pupil->trainer, path, error);
}
