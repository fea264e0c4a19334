/* Loading a model, through the cache, and describing it. */
#include "api/model.h"

#include <stdlib.h>

#include "api/structs.h"
#include "base/files.h"
#include "compile/compile.h"
#include "embedded.h"
#include "plan/cache.h"

/* Protobuf's own limit. */
#define LARGEST_MODEL ((size_t)2 << 30)

const char *gradyn_version(void) { return GRADYN_VERSION; }

gradyn_status model_from_plan(const Device *device, int number, Plan *plan, gradyn_model **result,
                              gradyn_error *error) {
    gradyn_model *model = calloc(1, sizeof *model);
    if (!model) {
        free(plan);
        return fail(error, GRADYN_NO_MEMORY, "out of memory while loading the model");
    }
    *model = (gradyn_model){.device = device, .plan = plan};
    gradyn_status status = device->load(device, number, plan, &model->loaded, error);
    if (status)
        gradyn_model_free(model);
    else
        *result = model;
    return status;
}

void gradyn_model_free(gradyn_model *model) {
    if (!model) return;
    model->device->unload(model->loaded);
    free(model->plan);
    free(model);
}

static gradyn_status read_settings(const gradyn_options *options, Settings *settings, gradyn_error *error) {
    if (options->device && strcmp(options->device, device_cpu.name) != 0)
        return fail(error, GRADYN_NO_DEVICE,
                    "the device '%.40s' is not available: this release runs on 'cpu' only", options->device);
    if (options->precision != GRADYN_FLOAT32 && options->precision != GRADYN_FLOAT64)
        return fail(error, GRADYN_BAD_ARGUMENT, "%d is not a precision", (int)options->precision);
    const char *dump = getenv("GRADYN_DUMP");
    *settings = (Settings){.device = &device_cpu,
                           .arch = "",
                           .target = compile_target(&device_cpu, options->precision),
                           .exact = options->exact || options->precision == GRADYN_FLOAT64,
                           .dump = dump && *dump ? dump : NULL,
                           .notify = options->notify,
                           .notify_context = options->notify_context};
    return GRADYN_OK;
}

typedef struct {
    Settings settings;
    const void *bytes;
    size_t size;
    Plan *plan;
} Request;

static gradyn_status make_key(const Request *request, uint8_t key[SHA256_BYTES], gradyn_error *error) {
    Sha256 hash;
    sha256_begin(&hash);
    sha256_add(&hash, embedded_build_id, strlen(embedded_build_id) + 1);
    uint64_t choices[] = {request->settings.target.real_size, request->settings.exact, request->size};
    sha256_add(&hash, choices, sizeof choices);
    sha256_add(&hash, request->bytes, request->size);
    gradyn_status status = request->settings.device->identify(request->settings.device, &hash, error);
    sha256_end(&hash, key);
    return status;
}

static void compile(Trap *trap, void *context) {
    Request *request = context;
    compile_notify(&request->settings, GRADYN_PROGRESS, "reading the model");
    Imported imported = onnx_import_potential(trap, request->bytes, request->size);
    request->plan = compile_potential(&request->settings, &imported);
}

static bool load_cached(const Request *request, const char *folder, const uint8_t *key,
                        gradyn_model **model) {
    void *bytes;
    size_t size;
    if (request->settings.dump || !cache_load(folder, key, &bytes, &size)) return false;
    if (!plan_is_whole(bytes, size)) {
        free(bytes);
        return false;
    }
    if (model_from_plan(request->settings.device, 0, bytes, model, NULL)) return false;
    (*model)->from_cache = true;
    return true;
}

gradyn_status gradyn_model_load_bytes(const char *name, const void *bytes, size_t size,
                                      const gradyn_options *given, gradyn_model **model,
                                      gradyn_error *error) {
    if (!model || (!bytes && size))
        return fail(error, GRADYN_BAD_ARGUMENT, "the model or its bytes are NULL");
    *model = NULL;
    gradyn_options options = {0};
    Request request = {.bytes = bytes ? bytes : "", .size = size};
    uint8_t key[SHA256_BYTES];
    gradyn_status status = GRADYN_OK;
    if (given)
        status = structs_read(&options, sizeof options, given, SIZE_THROUGH(gradyn_options, notify_context),
                              "gradyn_options", error);
    if (status || (status = read_settings(&options, &request.settings, error)) ||
        (status = make_key(&request, key, error)))
        return status;
    if (load_cached(&request, options.cache, key, model)) return GRADYN_OK;

    if ((status = trap_run(name ? name : "the model", COMPILE_MEMORY_LIMIT, compile, &request, error)))
        return status;
    gradyn_error warning;
    if (cache_store(options.cache, key, request.plan, plan_size(request.plan), &warning))
        compile_notify(&request.settings, GRADYN_WARNING,
                       "the cache cannot be written, so the model will be compiled again next time: %s",
                       warning.message);
    return model_from_plan(request.settings.device, 0, request.plan, model, error);
}

gradyn_status gradyn_model_load(const char *path, const gradyn_options *options, gradyn_model **model,
                                gradyn_error *error) {
    if (!path || !model) return fail(error, GRADYN_BAD_ARGUMENT, "the path or the model is NULL");
    *model = NULL;
    void *bytes;
    size_t size;
    gradyn_status status = files_read(path, LARGEST_MODEL, &bytes, &size, error);
    if (status) return status;
    status = gradyn_model_load_bytes(path, bytes, size, options, model, error);
    free(bytes);
    return status;
}

static size_t filled_tables(const Plan *plan) {
    return plan->sections[SECTION_INTERVALS].size ? PLAN_COUNT(plan, SECTION_TABLES, PlanTable) : 0;
}

gradyn_status gradyn_model_describe(const gradyn_model *model, gradyn_model_info *info, gradyn_error *error) {
    if (!model) return fail(error, GRADYN_BAD_ARGUMENT, "the model is NULL");
    const Plan *plan = model->plan;
    gradyn_model_info ours = {.cutoff = plan->cutoff,
                              .element_count = plan->element_count,
                              .elements = plan->elements,
                              .device = model->device->name,
                              .precision = (gradyn_precision)plan->precision,
                              .from_cache = model->from_cache,
                              .kernel_count = plan->kernel_count,
                              .product_count = plan->product_count,
                              .table_count = filled_tables(plan)};
    return structs_write(info, &ours, sizeof ours, SIZE_THROUGH(gradyn_model_info, table_count),
                         "gradyn_model_info", error);
}

gradyn_status gradyn_model_describe_table(const gradyn_model *model, size_t number, gradyn_table_info *info,
                                          gradyn_error *error) {
    if (!model) return fail(error, GRADYN_BAD_ARGUMENT, "the model is NULL");
    const Plan *plan = model->plan;
    if (number >= filled_tables(plan))
        return fail(error, GRADYN_BAD_ARGUMENT, "there is no table %zu among %zu", number,
                    filled_tables(plan));
    const PlanTable *table = (const PlanTable *)plan_section(plan, SECTION_TABLES) + number;
    const PlanInterval *intervals = plan_section(plan, SECTION_INTERVALS);
    size_t count = PLAN_COUNT(plan, SECTION_INTERVALS, PlanInterval);
    gradyn_table_info ours = {.functions = table->functions,
                              .intervals = count,
                              .bytes = (intervals[count - 1].row + SPLINE_SUPPORT) * table->stride *
                                       plan_real_size(plan),
                              .start = intervals[0].start,
                              .value_error = table->value_error,
                              .slope_error = table->slope_error};
    for (size_t i = 0; i < count; i++) ours.exact_intervals += !intervals[i].verified;
    return structs_write(info, &ours, sizeof ours, SIZE_THROUGH(gradyn_table_info, exact_intervals),
                         "gradyn_table_info", error);
}
