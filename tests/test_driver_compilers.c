/* The real NVRTC and hipRTC through their drivers, with no GPU.
 *
 * A missing compiler skips its tests, unless GRADYN_REQUIRE_GPU_COMPILERS is set. */
#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/emit/flow.h"
#include "compiler/front/function/array_form.h"
#include "compiler/front/llvm/llvm.h"
#include "compiler/training.h"
#include "embedded.h"
#include "support/onnx_writer.h"
#include "support/stablehlo_sample.h"

#include "support/checks.h"

static const char kernel[] = "KERNEL mirror(GLOBAL double *numbers, GLOBAL int *count) {\n"
                             "    SHARED double copy[GROUP_SIZE];\n"
                             "    copy[THREAD] = exp(numbers[ITEM]);\n"
                             "    BARRIER();\n"
                             "    numbers[ITEM] = copy[GROUP_SIZE - 1 - THREAD];\n"
                             "    ATOMIC_ADD(count, 1);\n"
                             "}\n";

static void require(const Driver *driver, const char *arch) {
    Sha256 key;
    gradyn_error error;
    sha256_begin(&key);
    if (!driver->identify(arch, &key, &error)) return;
    if (getenv("GRADYN_REQUIRE_GPU_COMPILERS")) fail_msg("%s", error.message);
    skip();
}

static void assert_compiles(const Driver *driver, const char *arch, int machine) {
    char source[16384];
    assert_true(snprintf(source, sizeof source, "%s%s", embedded_gpu_dialects, kernel) < (int)sizeof source);
    void *binary;
    size_t size;
    gradyn_error error;
    if (driver->compile(arch, source, &binary, &size, &error)) fail_msg("%s", error.message);
    const Elf64_Ehdr *header = binary;
    assert_true(size > sizeof *header);
    assert_memory_equal(header->e_ident, ELFMAG, SELFMAG);
    assert_int_equal(header->e_machine, machine);
    /* What load_module demands. */
    assert_true(header->e_shoff + (size_t)header->e_shnum * header->e_shentsize <= size);
    assert_true(header->e_phoff + (size_t)header->e_phnum * header->e_phentsize <= size);
    assert_non_null(memmem(binary, size, "\0mirror", sizeof "\0mirror"));
    free(binary);
}

static void assert_refuses(const Driver *driver, const char *arch, const char *source, const char *cause) {
    void *binary;
    size_t size;
    gradyn_error error;
    assert_int_equal(driver->compile(arch, source, &binary, &size, &error), GRADYN_COMPILER_FAILED);
    if (!strstr(error.message, cause)) fail_msg("'%s' lacks '%s'", error.message, cause);
}

static void compile_trainer(Trap *trap, void *context) {
    OnnxFile written = onnx_write(
        (OnnxSource){.program = "h = segment_sum(Sin(Mul(ReduceL2(vectors, [1]), random(8))), centers);"
                                "energies = ReduceSumSquare(MatMul(h, random(8, 8)), [1], keepdims=0)"});
    Bytes file = {arena_copy(arena_create(trap), trap_hold(trap, written.bytes), written.size, 1),
                  written.size};
    TrainedWeights weights = weights_choose(arena_create(trap), file, "w*");
    Imported imported = onnx_import_for_training(trap, file, &weights, NULL);
    const Plan *plan = trap_hold(trap, compile_training(context, &imported));
    const Plan *loss = plan_section(plan, SECTION_LOSS_PLAN);
    assert_non_null(memmem(plan_section(loss, SECTION_CODE), loss->sections[SECTION_CODE].size, "\0deposit",
                           sizeof "\0deposit"));
}

static void compile_array_program(Trap *trap, void *context) {
    Arena *arena = arena_create(trap);
    Signature *signature = NEW(arena, Signature, 1);
    signature_read(trap, signature, (Bytes){stablehlo_sample, strlen(stablehlo_sample)}, (gradyn_tensors){0});
    size_t count = signature->argument_count + signature->output_count;
    Derivative derivative =
        derivative_over(DERIVE_HESSIAN, false, NEW(arena, bool, (DERIVATIVE_SETS * count)), count);
    derivative.of[0] = derivative.by[0] = derivative.products[0] = true;
    ArrayForm form = {.promoted = NEW(arena, bool, count)};
    const Plan *plan = trap_hold(trap, array_form_compile(trap, context, signature, &form, &derivative));
    kept_free(signature->kept);
    assert_non_null(memmem(plan_section(plan, SECTION_CODE), plan->sections[SECTION_CODE].size, "\0kernel_1",
                           sizeof "\0kernel_1"));
}

/* `gradyn compile` cannot ask for these plans, so nothing else would show them to the real compilers. */
static void assert_other_plans_compile(const Device *device, const char *arch) {
    Settings settings = {device, arch, .target = compile_target(device, arch, GRADYN_FLOAT32)};
    gradyn_error error;
    if (trap_run("the trainer", COMPILE_MEMORY_LIMIT, compile_trainer, &settings, &error) ||
        trap_run("the function", COMPILE_MEMORY_LIMIT, compile_array_program, &settings, &error))
        fail_msg("%s", error.message);
}

static void nvrtc_builds_cubins(void **state) {
    (void)state;
    require(&driver_cuda, "sm_90");
    assert_compiles(&driver_cuda, "sm_90", EM_CUDA);
    assert_other_plans_compile(&device_cuda, "sm_90");
    assert_refuses(&driver_cuda, "sm_11", "", "does not know the architecture sm_11");
    assert_refuses(&driver_cuda, "sm_90", "nonsense x;", "nonsense");
}

static void hiprtc_builds_code_objects(void **state) {
    (void)state;
    require(&driver_hip, "gfx942");
    assert_compiles(&driver_hip, "gfx942", EM_AMDGPU);
    assert_compiles(&driver_hip, "gfx942:sramecc+:xnack-", EM_AMDGPU);
    assert_compiles(&driver_hip, "gfx1102", EM_AMDGPU);
    assert_other_plans_compile(&device_hip, "gfx942");
    assert_refuses(&driver_hip, "gfx999", "", "does not know the architecture gfx999");
    assert_refuses(&driver_hip, "gfx1102:xnack+", "", "does not know the architecture");
    assert_refuses(&driver_hip, "gfx942", "nonsense x;", "nonsense");
}

static void compile_flows(Trap *trap, void *context) {
    static const char text[] =
        "__global__ void waits(double *y, const float *x, int *most, int n) {\n"
        "    __shared__ float tile[256];\n"
        "    for (int k = 0; k < n; k++) {\n"
        "        tile[threadIdx.x] = __shfl_xor_sync(~0u, sinf(x[(int)x[k]] * y[threadIdx.x]), 1);\n"
        "        __syncthreads();\n"
        "        y[threadIdx.x] = pow(y[threadIdx.x], tile[k]);\n"
        "        if (y[threadIdx.x] > 0) atomicMax(most, k);\n"
        "        __syncthreads();\n"
        "    }\n"
        "}\n"
        "__global__ void alone(float *y, int n) {\n"
        "    float own[8] = {-INFINITY};\n"
        "    while (n--) own[n % 8] = fmaxf(own[0], erff(y[threadIdx.x])) * own[1];\n"
        "    y[threadIdx.x] = own[2];\n"
        "}\n";
    const Driver *driver = context;
    Kept *kept = NULL;
    ClangJob job = {{"test.cu", text, sizeof text - 1}, (const char *const[]){"waits", "alone"}, .count = 2};
    Translation translation = clang_translate(trap, &kept, job);
    for (size_t entry = 0; entry <= job.count; entry++) {
        Text source = {.arena = arena_create(trap)};
        text_add(&source, "%s%s", embedded_gpu_dialects, embedded_flow_move);
        if (entry < job.count) {
            Flow *flow = llvm_read_kernel(trap, &translation, entry, false)->flow;
            for (size_t i = 0; i < flow->regions.count; i++)
                flow->regions.items[i].varies =
                    flow->regions.items[i].kind == REGION_ARRAY &&
                    flow_is_real(flow_uniform_type(flow->regions.items[i].layout));
            flow_reverse(flow);
            source = emit_flow(flow, true, false, &(GridCode){0});
        }
        void *binary;
        gradyn_error error;
        if (driver->compile(driver == &driver_cuda ? "sm_90" : "gfx942", source.bytes, &binary, &(size_t){0},
                            &error))
            fail_msg("%s", error.message);
        free(binary);
    }
    kept_free(kept);
}

static void gradients_of_kernels_from_clang_compile(void **state) {
    require(*state, *state == &driver_cuda ? "sm_90" : "gfx942");
    if (clang_find((char[PATH_MAX]){0}, NULL)) skip();
    gradyn_error error;
    if (trap_run("test.cu", (size_t)1 << 30, compile_flows, *state, &error)) fail_msg("%s", error.message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"flows, cuda", gradients_of_kernels_from_clang_compile, NULL, NULL, (void *)&driver_cuda},
        {"flows, hip", gradients_of_kernels_from_clang_compile, NULL, NULL, (void *)&driver_hip},
        cmocka_unit_test(nvrtc_builds_cubins),
        cmocka_unit_test(hiprtc_builds_code_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
