/* The launches of one step on a GPU, and their replay as a graph. */
#include "gpu/gpu.h"

static GpuArgument own(const Workspace *workspace, int which) { return by_memory(workspace->own[which]); }
static GpuArgument kept(const Workspace *workspace, int which) {
    return by_memory(workspace->loaded->kept[which]);
}
static GpuArgument by_size(size_t size) { return by_long((int64_t)size); }
static GpuArgument start_of(const Workspace *workspace, int array) {
    return by_long(workspace->placements[array].start);
}

static void launch_kernel(Workspace *workspace, size_t tile, uint32_t number, uint32_t exact_buffer) {
    const PlanLaunch *launch =
        (const PlanLaunch *)plan_section(workspace->loaded->plan, SECTION_LAUNCHES) + number;
    const GpuPairs *pairs = search_pairs(workspace->search);
    const Sizes *sizes = &workspace->sizes;
    const size_t rows[DOMAIN_LIMIT] = {[DOMAIN_ATOMS] = sizes->tile_atoms,
                                       [DOMAIN_PAIRS] = sizes->tile_pair_room,
                                       [DOMAIN_SYSTEMS] = tile ? 0 : sizes->systems,
                                       [DOMAIN_SAMPLES] = sizes->exact_room};
    size_t groups = 0;
    for (uint32_t i = 0; i < (launch->is_product ? launch->products : 1); i++)
        groups += queue_groups(rows[launch[i].domain] * launch[i].threads) * launch[i].copies;
    QUEUE_LAUNCH(&workspace->queue, workspace->kernels[number], groups, own(workspace, OWN_HEAP),
                 kept(workspace, KEPT_CONSTANTS), own(workspace, OWN_FRAMES), own(workspace, OWN_SPECIES),
                 by_memory(pairs->centers), by_memory(pairs->offsets), by_memory(pairs->neighbors),
                 by_memory(pairs->systems), own(workspace, OWN_SPLINE_ROWS), kept(workspace, KEPT_WORDS),
                 by_size(tile * gpu_frame_words(workspace)), by_size(launch->word),
                 by_size(launch->is_product ? launch->products : exact_buffer));
}

static void launch_exact(Workspace *workspace, size_t tile, const PlanStep *step) {
    const Plan *plan = workspace->loaded->plan;
    const PlanProgram *program = plan_program(plan, 1 + step->subject);
    for (uint32_t i = 0; i < program->step_count; i++)
        if (plan_steps(plan, program)[i].kind == STEP_KERNEL)
            launch_kernel(workspace, tile, plan_steps(plan, program)[i].subject, step->buffer);
}

static void launch_merge(Workspace *workspace, size_t tile, const PlanStep *step) {
    const Plan *plan = workspace->loaded->plan;
    const GpuPairs *pairs = search_pairs(workspace->search);
    const PlanBuffer *slots = plan_buffer(plan, plan_program(plan, 0), step->buffer);
    bool listed = step->subject == ARRAY_NEIGHBORS;
    size_t targets = listed ? workspace->sizes.atoms : workspace->sizes.systems;
    QUEUE_LAUNCH(&workspace->queue, workspace->functions[MERGE], queue_groups(targets * slots->stride),
                 own(workspace, OWN_HEAP), own(workspace, OWN_FRAMES),
                 by_memory(listed ? pairs->incoming_offsets : pairs->system_offsets),
                 by_memory(pairs->incoming), by_size(tile * gpu_frame_words(workspace)), by_size(listed),
                 by_size(slots->rows), by_size(step->buffer), by_size(step->target), by_size(slots->stride),
                 by_size(targets), by_size(step->maximum));
}

static void launch_program(Workspace *workspace) {
    const PlanProgram *program = plan_program(workspace->loaded->plan, 0);
    const PlanStep *steps = plan_steps(workspace->loaded->plan, program);
    for (uint32_t first = 0, end = 0; end < program->step_count; end++) {
        if (steps[end].kind != STEP_BARRIER) continue;
        for (size_t tile = 0; tile < gpu_tiles(&workspace->sizes); tile++)
            for (const PlanStep *step = steps + first; step < steps + end; step++) {
                if (step->kind == STEP_KERNEL) launch_kernel(workspace, tile, step->subject, 0);
                if (step->kind == STEP_EXACT && workspace->sizes.exact_room)
                    launch_exact(workspace, tile, step);
                if (step->kind == STEP_MERGE) launch_merge(workspace, tile, step);
            }
        first = end + 1;
    }
}

static void launch_all(Workspace *workspace) {
    Queue *queue = &workspace->queue;
    void *const *functions = workspace->functions;
    const Plan *plan = workspace->loaded->plan;
    const GpuPairs *pairs = search_pairs(workspace->search);
    const Sizes *sizes = &workspace->sizes;
    GpuArgument heap = own(workspace, OWN_HEAP), report = own(workspace, OWN_REPORT),
                species = own(workspace, OWN_SPECIES);
    GpuArgument atoms = by_size(sizes->atoms), offsets = by_memory(pairs->offsets),
                vectors = by_memory(pairs->vectors);
    size_t tiles = gpu_tiles(sizes);
    int64_t intervals =
        plan->sections[SECTION_TABLES].size ? (int64_t)PLAN_COUNT(plan, SECTION_INTERVALS, PlanInterval) : -1;

    QUEUE_LAUNCH(queue, functions[BEGIN_STEP], queue_groups(REPORT_WORDS + tiles), report,
                 by_size(REPORT_WORDS + tiles));
    QUEUE_LAUNCH(queue, functions[FIND_SPECIES], queue_groups(sizes->atoms), own(workspace, OWN_NUMBERS),
                 kept(workspace, KEPT_SPECIES), species, report, atoms);
    if (sizes->searches) search_launch(workspace->search, workspace->own[OWN_POSITIONS]);
    QUEUE_LAUNCH(queue, functions[PREPARE_PAIRS], queue_groups(sizes->pair_room), heap,
                 own(workspace, OWN_SPLINE_ROWS), report, offsets, by_memory(pairs->centers), vectors,
                 kept(workspace, KEPT_INTERVALS), by_long(intervals), atoms, by_size(sizes->tile_atoms),
                 start_of(workspace, ARRAY_VECTORS), start_of(workspace, ARRAY_SPLINE_WEIGHTS),
                 start_of(workspace, ARRAY_SAMPLES));
    QUEUE_LAUNCH(queue, functions[WRITE_FRAMES], tiles, own(workspace, OWN_FRAMES), report, offsets,
                 own(workspace, OWN_PLACEMENTS), by_size(workspace->buffer_count), atoms,
                 by_size(sizes->systems), by_size(sizes->tile_atoms), by_size(sizes->tile_pair_room),
                 by_size(sizes->exact_room));
    launch_program(workspace);
    QUEUE_LAUNCH(queue, functions[COLLECT_ATOMS], queue_groups(sizes->atoms * GPU_TEAM), heap, offsets,
                 by_memory(pairs->incoming_offsets), by_memory(pairs->incoming), vectors, species,
                 kept(workspace, KEPT_ELEMENT_ENERGIES), own(workspace, OWN_ENERGIES),
                 own(workspace, OWN_FORCES), own(workspace, OWN_VIRIALS), report, atoms,
                 start_of(workspace, ARRAY_ENERGIES), start_of(workspace, ARRAY_GRADIENTS));
    QUEUE_LAUNCH(queue, functions[COLLECT_SYSTEMS], sizes->systems, by_memory(pairs->system_offsets), offsets,
                 own(workspace, OWN_ENERGIES), own(workspace, OWN_VIRIALS), own(workspace, OWN_TOTALS));
}

/* On the evaluator's own stream, since a caller's may not allow a capture. */
static void record(Workspace *workspace) {
    Queue *queue = &workspace->queue;
    if (queue->driver->begin_capture(queue->gpu, workspace->own_stream, &queue->error)) return;
    void *stream = queue->stream, *graph = NULL;
    queue->stream = workspace->own_stream;
    launch_all(workspace);
    queue->stream = stream;
    if (queue->driver->end_capture(queue->gpu, workspace->own_stream, &graph,
                                   queue->error.status ? NULL : &queue->error))
        return;
    if (queue->error.status)
        queue->driver->free_graph(queue->gpu, graph);
    else
        workspace->graph = graph;
}

/* Recording costs more than launching, so it waits until the same step comes a second time. */
void gpu_step(Workspace *workspace) {
    Queue *queue = &workspace->queue;
    if (queue->error.status) return;
    if (queue->changed && workspace->graph) {
        queue->driver->free_graph(queue->gpu, workspace->graph);
        workspace->graph = NULL;
    }
    if (!queue->changed && !workspace->graph && queue->driver->begin_capture) record(workspace);
    if (workspace->graph)
        queue->driver->replay(queue->gpu, queue->stream, workspace->graph, &queue->error);
    else
        launch_all(workspace);
    queue->changed = false;
}
