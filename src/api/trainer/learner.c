/* Running the stages of a plan for training: from weights to constants, and from deposits to a gradient. */
#include "api/trainer/learner.h"

static size_t deposit_bytes(const Plan *plan) {
    return plan_has_deposits(plan) ? plan->arrays[ARRAY_DEPOSITS].stride * plan_real_size(plan) : 0;
}

static gradyn_status load_stage(Learner *learner, const Jit *jit, TrainingStage number,
                                const gradyn_evaluator_options *options, gradyn_error *error) {
    const Executable *model = &learner->model;
    LearnerStage *stage = &learner->stages[number];
    if (!model->plan->sections[training_section(number)].size) return GRADYN_OK;
    stage->plan = (Plan *)plan_section(model->plan, training_section(number));
    gradyn_status status = model->device->load(model->device, jit->choice.number, model->loaded, stage->plan,
                                               &stage->loaded, error);
    if (!status)
        status = model->device->create(stage->loaded, learner->evaluator->workspace, options,
                                       &stage->workspace, error);
    return status ? status
                  : block_reserve(&stage->deposits, deposit_bytes(stage->plan), 1, &learner->tally, error);
}

void learner_prepare(Trap *trap, Jit *jit, Learner *learner) {
    Plan *plan = learner->model.plan;
    gradyn_evaluator_options options = {sizeof options, jit->threads, .cancel = jit->options.cancel};
    gradyn_error error;
    if (gradyn_evaluator_create(&learner->model, &options, &learner->evaluator, &error))
        trap_throw(trap, &error);
    learner->stages[STAGE_FORCES] = (LearnerStage){plan, .loaded = learner->model.loaded};
    for (TrainingStage stage = STAGE_LOSS; stage < STAGE_COUNT; stage++)
        if (load_stage(learner, jit, stage, &options, &error)) trap_throw(trap, &error);
    learner->training = plan_section(plan, SECTION_TRAINING);
    learner->folds = (FoldProgram){plan_section(plan, SECTION_FOLDS),
                                   PLAN_COUNT(plan, SECTION_FOLDS, PlanFold), learner->training->weights};
    size_t slots = learner->folds.weights + learner->folds.count;
    learner->slots = KEEP(trap, &jit->kept, double, slots);
    learner->gradients = KEEP(trap, &jit->kept, double, slots);
    if (learner->stages[STAGE_KNOTS].plan) learner_prepare_tables(trap, &jit->kept, learner);
}

void learner_clear(Learner *learner) {
    for (LearnerStage *stage = learner->stages + STAGE_LOSS; stage < learner->stages + STAGE_COUNT; stage++) {
        if (stage->workspace) learner->model.device->destroy(stage->workspace);
        if (stage->loaded) learner->model.device->unload(stage->loaded);
        block_free(&stage->deposits, &learner->tally);
    }
    gradyn_evaluator_free(learner->evaluator);
    executable_clear(&learner->model);
    block_free(&learner->moves, &learner->tally);
    *learner = (Learner){0};
}

size_t learner_peak_bytes(const Learner *learner) {
    size_t bytes = learner->moves.bytes;
    for (TrainingStage stage = STAGE_FORCES; learner->evaluator && stage <= STAGE_LOSS; stage++) {
        gradyn_evaluator_info info = {0};
        learner->model.device->describe(
            stage ? learner->stages[stage].workspace : learner->evaluator->workspace, &info);
        bytes += info.peak_bytes;
    }
    return bytes;
}

/* Weights to constants */

static const PlanBinding *bindings_of(const Learner *learner, BindingRange range) {
    return (const PlanBinding *)plan_section(learner->model.plan, SECTION_BINDINGS) + range.first;
}

static gradyn_status write_constants(const Learner *learner, TrainingStage number, gradyn_error *error) {
    const LearnerStage *stage = &learner->stages[number];
    BindingRange range = learner->training->constants[number];
    if (!range.count) return GRADYN_OK;
    void *constants = (void *)plan_section(stage->plan, SECTION_CONSTANTS);
    const PlanBinding *binding = bindings_of(learner, range);
    for (const PlanBinding *end = binding + range.count; binding < end; binding++) {
        const double *from = learner->slots + binding->slot;
        const ptrdiff_t count = binding->count, step = binding->step;
        if (stage->plan->precision == GRADYN_FLOAT64)
            for (ptrdiff_t i = 0; i < count; i++) ((double *)constants)[binding->at + i] = from[i * step];
        else
            for (ptrdiff_t i = 0; i < count; i++)
                ((float *)constants)[binding->at + i] = (float)from[i * step];
    }
    const Device *device = learner->model.device;
    return device->refresh ? device->refresh(stage->loaded, error) : GRADYN_OK;
}

gradyn_status learner_take_weights(Learner *learner, const double *weights, gradyn_error *error) {
    if (learner->is_current) return GRADYN_OK;
    memcpy(learner->slots, weights, learner->folds.weights * sizeof *weights);
    folds_run(learner->folds, learner->slots);
    gradyn_status status = write_constants(learner, STAGE_KNOTS, error);
    if (!status) status = write_constants(learner, STAGE_KNOT_LOSS, error);
    if (!status && learner->stages[STAGE_KNOTS].plan) status = learner_fill_tables(learner, error);
    if (!status) status = write_constants(learner, STAGE_FORCES, error);
    if (!status) status = write_constants(learner, STAGE_LOSS, error);
    learner->is_current = !status;
    return status;
}

static uint32_t energy_slot(const Learner *learner, int32_t number) {
    return learner->training->element_energies[learner->model.plan->species[number]];
}

gradyn_status learner_evaluate(Learner *learner, const gradyn_labelled *frame, gradyn_result *result,
                               gradyn_error *error) {
    const Plan *plan = learner->model.plan;
    gradyn_status status = GRADYN_OK;
    for (const PlanPort *port = plan_ports(plan); !status && port < plan_ports(plan) + plan_port_count(plan);
         port++) {
        const double *value = strcmp(port->name, "spin") != 0 ? frame->charge : frame->spin;
        if (port->kind == PORT_INPUT)
            status = gradyn_evaluator_set_input(learner->evaluator, port->name, value != NULL, value, error);
    }
    if (status || (status = gradyn_evaluate(learner->evaluator, &frame->structure, result, error)))
        return status;
    for (size_t atom = 0; atom < frame->structure.atoms; atom++) {
        double energy = learner->slots[energy_slot(learner, frame->structure.numbers[atom])];
        result->energy += energy;
        if (result->energies) result->energies[atom] += energy;
    }
    return GRADYN_OK;
}

/* Deposits to a gradient */

void learner_begin_gradient(Learner *learner) {
    memset(learner->gradients, 0, (learner->folds.weights + learner->folds.count) * sizeof(double));
    for (const LearnerStage *stage = learner->stages; stage < learner->stages + STAGE_COUNT; stage++)
        if (stage->deposits.data) memset(stage->deposits.data, 0, deposit_bytes(stage->plan));
}

/* A force is minus the energy's gradient by a position, and the virial minus that by a symmetric strain. */
gradyn_status learner_add_gradient(Learner *learner, const gradyn_structure *structure,
                                   const ResultGradient *by, bool *covered, gradyn_error *error) {
    const LearnerStage *stage = &learner->stages[STAGE_LOSS];
    for (size_t atom = 0; atom < structure->atoms; atom++)
        learner->gradients[energy_slot(learner, structure->numbers[atom])] += by->energy;
    if (!deposit_bytes(stage->plan)) return GRADYN_OK;
    size_t moves = 3 * structure->atoms, real = plan_real_size(stage->plan);
    gradyn_status status =
        block_reserve(&learner->moves, moves + STRAIN_REALS + PLAN_ALIGNMENT, real, &learner->tally, error);
    if (status) return status;
    void *strain = (char *)learner->moves.data + moves * real;
    for (size_t i = 0; i < moves; i++) plan_put(stage->plan, learner->moves.data, i, -by->forces[i]);
    for (size_t i = 0; i < 9; i++)
        plan_put(stage->plan, strain, i, -(by->virial[i / 3][i % 3] + by->virial[i % 3][i / 3]) / 2);
    plan_put(stage->plan, strain, STRAIN_FACTOR, by->energy);

    void *arrays[ARRAY_COUNT] = {[ARRAY_FIRST_FREE] = learner->evaluator->arrays[ARRAY_FIRST_FREE],
                                 [ARRAY_MOVES] = learner->moves.data,
                                 [ARRAY_STRAIN] = strain,
                                 [ARRAY_DEPOSITS] = stage->deposits.data};
    Job job = {{.systems = 1,
                .offsets = (size_t[]){0, structure->atoms},
                .cells = (const double *)structure->cell,
                .periodic = structure->periodic,
                .numbers = structure->numbers,
                .positions = structure->positions},
               .arrays = arrays};
    gradyn_batch_result unused = {.energy = &(double){0}, .virial = (double[9]){0}, .pairs = &(size_t){0}};
    status = learner->model.device->evaluate(stage->workspace, &job, &unused, error);
    *covered = plan_get(stage->plan, stage->deposits.data, 0) == 0;
    return status;
}

void learner_take_deposits(Learner *learner, TrainingStage number) {
    const LearnerStage *stage = &learner->stages[number];
    BindingRange range = learner->training->deposits[number];
    const PlanBinding *binding = bindings_of(learner, range);
    for (const PlanBinding *end = binding + range.count; binding < end; binding++) {
        double *to = learner->gradients + binding->slot;
        const ptrdiff_t count = binding->count, step = binding->step;
        if (stage->plan->precision == GRADYN_FLOAT64) {
            double *from = (double *)stage->deposits.data + binding->at;
            for (ptrdiff_t i = 0; i < count; i++) to[i * step] += from[i], from[i] = 0;
        } else {
            float *from = (float *)stage->deposits.data + binding->at;
            for (ptrdiff_t i = 0; i < count; i++) to[i * step] += from[i], from[i] = 0;
        }
    }
}

gradyn_status learner_finish_gradient(Learner *learner, gradyn_error *error) {
    learner_take_deposits(learner, STAGE_LOSS);
    if (learner->stages[STAGE_KNOT_LOSS].plan) {
        gradyn_status status = learner_tables_back(learner, error);
        if (status) return status;
        learner_take_deposits(learner, STAGE_KNOT_LOSS);
    }
    folds_run_back(learner->folds, learner->slots, learner->gradients);
    return GRADYN_OK;
}
