/* Tests that models which cannot be computed correctly are refused, with a message that says why. */
#include "support/onnx_sample.h"

/* After the project's headers, as cmocka defines a macro `fail`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#define LENGTHS "r = ReduceL2(vectors, [1], keepdims=0); e = segment_sum(r, centers);"
#define VALID LENGTHS "energies = Tanh(e)"

static void expect_message(SampleResult result, const char *subject, const char *words) {
    if (result.status != GRADYN_BAD_MODEL) fail_msg("%s: the status is %d", subject, (int)result.status);
    if (!strstr(result.error.message, words))
        fail_msg("%s: \"%s\" lacks \"%s\"", subject, result.error.message, words);
}

static void refused_source(OnnxSource source, const char *words) {
    expect_message(sample_run(source), source.program, words);
}
static void refused(const char *program, const char *words) {
    refused_source((OnnxSource){.program = program}, words);
}

/* Each part has a block of its own size, so that a sanitizer sees any read past its end. */
static void truncation_at_every_byte(void **state) {
    (void)state;
    OnnxFile file = onnx_write((OnnxSource){.program = VALID});
    assert_int_equal(sample_run_file(file.bytes, file.size).status, GRADYN_OK);
    for (size_t size = 0; size < file.size; size++) {
        char *part = malloc(size ? size : 1);
        assert_non_null(part);
        memcpy(part, file.bytes, size);
        SampleResult result = sample_run_file(part, size);
        expect_message(result, "a part",
                       strstr(result.error.message, "metadata") ? "is missing" : "truncated");
        free(part);
    }
    free(file.bytes);
}

static void damage_at_every_byte(void **state) {
    (void)state;
    OnnxFile file = onnx_write((OnnxSource){.program = VALID});
    for (size_t i = 0; i < 8 * file.size; i++) {
        uint8_t *byte = (uint8_t *)file.bytes + i / 8;
        *byte ^= 1U << i % 8;
        gradyn_status status = sample_run_file(file.bytes, file.size).status;
        assert_true(status == GRADYN_OK || status == GRADYN_BAD_MODEL);
        *byte ^= 1U << i % 8;
    }
    free(file.bytes);
}

static void foreign_files(void **state) {
    (void)state;
    static const char *const files[] = {"",
                                        "2\n\nSi 0 0 0\nSi 1 1 1\n",
                                        "PK\x03\x04 archive/data.pkl",
                                        "\177ELF\2\1\1",
                                        "<!DOCTYPE html>\n",
                                        "{\"cutoff\": 5}"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        expect_message(sample_run_file(files[i], strlen(files[i])), files[i], "not an ONNX model");
}

static void unsupported_operators(void **state) {
    (void)state;
    refused(LENGTHS "energies = Unique(e)", "(Unique): the operator Unique is not supported");
    refused(LENGTHS "energies = NonZero(e)", "its mask is not a constant");
    refused(LENGTHS "energies = com.example.Tanh(e)", "Tanh of domain 'com.example'");
    refused(LENGTHS "energies = If(e)", "a list of fixed length");
    refused_source((OnnxSource){.program = LENGTHS "energies = Hardmax(e)", .opset = 11},
                   "operator set is 11");
    assert_int_equal(sample_run((OnnxSource){.program = VALID "; unused = Unique(e)"}).status, GRADYN_OK);
}

static void baked_in_counts(void **state) {
    (void)state;
    refused_source((OnnxSource){.program = VALID, .fixed_atoms = 5}, "baked in");
    refused(LENGTHS "energies = ScatterElements(ConstantOfShape([5]), centers, r, reduction='add')",
            "baked in");
    refused(LENGTHS "energies = Reshape(e, [5])", "baked in");
    refused(LENGTHS "energies = Reshape(e, [5, -1])", "baked in");
    refused(LENGTHS "energies = Add(e, random(5))", "baked in");
    refused(LENGTHS "energies = MatMul(random(5, 5), e)", "baked in");
    refused(LENGTHS "energies = Slice(e, [0], [5])", "baked in");
    refused(LENGTHS "energies = Gather(e, [0, 1, 2, 3, 4])", "baked in");
    refused(LENGTHS "energies = segment_sum(Mul(r, random(9)), centers)", "number of pairs belongs");
    refused("energies = random(5)", "baked in");
}

static void bad_metadata(void **state) {
    (void)state;
    refused_source((OnnxSource){.program = VALID, .cutoff = ""}, "'cutoff' is missing");
    refused_source((OnnxSource){.program = VALID, .elements = ""}, "'elements' is missing");
    static const char *const cutoffs[] = {"0", "-4", "nan", "inf", "4 A", "four", " "};
    for (size_t i = 0; i < COUNT_OF(cutoffs); i++)
        refused_source((OnnxSource){.program = VALID, .cutoff = cutoffs[i]}, "not a length");
    static const char *const lists[] = {"0", "119", "1.5", "Si", "1,,6", "1,", "1 6", " "};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        refused_source((OnnxSource){.program = VALID, .elements = lists[i]}, "an atomic number");
    assert_int_equal(sample_run((OnnxSource){.program = VALID, .elements = "14, 6, 1"}).status, GRADYN_OK);
}

static void breaches_of_the_contract(void **state) {
    (void)state;
    refused_source(
        (OnnxSource){.program = LENGTHS "energies = segment_sum(Gather(r, second), Gather(centers, first))",
                     .triplet_cutoff = ""},
        "'triplet_cutoff' is missing");
    refused_source((OnnxSource){.program = VALID, .extra_input = "charges"}, "input 'charges'");
    refused(LENGTHS "energies = r", "the shape [atoms], not [pairs]");
    refused(LENGTHS "energies = ReduceSum(e)", "the shape [atoms]");
    refused("energies = numbers", "must be real");
    refused("energies = Tanh(e)", "nothing before it defines 'e'");
    refused("energies = Gather(random(10), numbers)", "the index 14 lies outside");
    refused(LENGTHS "energies = Add(e, r)", "do not match");
}

static void mixing_of_rows(void **state) {
    (void)state;
    refused(LENGTHS "energies = ReduceSum(Mul(Unsqueeze(e, [1]), e), [1])", "atoms by atoms");
    refused(LENGTHS "energies = Einsum(e, r, e, equation='a,p,b->ab')", "atoms by atoms");
    refused(LENGTHS "energies = CumSum(e, 0)", "mixes rows of 'atoms'");
    refused(LENGTHS "energies = Slice(e, [-9999999999], [9999999999], [0], [2])", "mixes rows");
    refused(LENGTHS "energies = Gather(e, numbers)", "mixes rows");
    refused(LENGTHS "energies = ReduceSum(Reshape(Concat(e, e, axis=0), [-1, 2]), [1])", "mixes rows");
    refused(LENGTHS "p, energies = Split(Concat(e, e, e, axis=0), num_outputs=2)", "mixes rows");
    refused(LENGTHS "energies = segment_sum(r, Add(centers, 1))", "outside a row");
    refused(LENGTHS "energies = segment_sum(r, Sub(centers, 1))", "outside a row");
    refused(LENGTHS "energies = ScatterElements(e, centers, r)", "assigns several rows");
    refused(LENGTHS "energies = segment_sum(Cast(Less(centers, neighbors), to=11), centers)",
            "an index of 'atoms'");
    refused(LENGTHS "energies = segment_sum(Cast(Add(centers, 1), to=11), centers)", "an index of 'atoms'");
    refused(LENGTHS "energies = Gather(random(9), Cast(e, to=7))", "depend on elements alone");
}

static void excessive_sizes(void **state) {
    (void)state;
    refused(LENGTHS "energies = Add(e, ReduceSum(ConstantOfShape([100000, 100000])))", "entries in one row");
    refused(LENGTHS "energies = Add(e, ReduceSum(ConstantOfShape([30000000])))", "too large");
    refused(LENGTHS "energies = Unsqueeze(e, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])", "more than 12 axes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(truncation_at_every_byte),
        cmocka_unit_test(damage_at_every_byte),
        cmocka_unit_test(foreign_files),
        cmocka_unit_test(unsupported_operators),
        cmocka_unit_test(baked_in_counts),
        cmocka_unit_test(bad_metadata),
        cmocka_unit_test(breaches_of_the_contract),
        cmocka_unit_test(mixing_of_rows),
        cmocka_unit_test(excessive_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
