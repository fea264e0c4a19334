/* The real NVRTC and hipRTC through their drivers, with no GPU.
 *
 * A missing compiler skips its tests, unless GRADYN_REQUIRE_GPU_COMPILERS is set. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/training.h"
#include "embedded.h"
#include "support/onnx_writer.h"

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

/* `gradyn compile` cannot ask for these plans, so nothing else would show them to the real compilers. */
static void assert_trainer_compiles(const Device *device, const char *arch) {
    Settings settings = {device, arch, .target = compile_target(device, arch, GRADYN_FLOAT32)};
    gradyn_error error;
    if (trap_run("the trainer", COMPILE_MEMORY_LIMIT, compile_trainer, &settings, &error))
        fail_msg("%s", error.message);
}

static void nvrtc_builds_cubins(void **state) {
    (void)state;
    require(&driver_cuda, "sm_90");
    assert_compiles(&driver_cuda, "sm_90", EM_CUDA);
    assert_trainer_compiles(&device_cuda, "sm_90");
    assert_refuses(&driver_cuda, "sm_11", "", "does not know the architecture sm_11");
    assert_refuses(&driver_cuda, "sm_90", "nonsense x;", "nonsense");
}

static void hiprtc_builds_code_objects(void **state) {
    (void)state;
    require(&driver_hip, "gfx942");
    assert_compiles(&driver_hip, "gfx942", EM_AMDGPU);
    assert_compiles(&driver_hip, "gfx942:sramecc+:xnack-", EM_AMDGPU);
    assert_compiles(&driver_hip, "gfx1102", EM_AMDGPU);
    assert_trainer_compiles(&device_hip, "gfx942");
    assert_refuses(&driver_hip, "gfx999", "", "does not know the architecture gfx999");
    assert_refuses(&driver_hip, "gfx1102:xnack+", "", "does not know the architecture");
    assert_refuses(&driver_hip, "gfx942", "nonsense x;", "nonsense");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvrtc_builds_cubins),
        cmocka_unit_test(hiprtc_builds_code_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
