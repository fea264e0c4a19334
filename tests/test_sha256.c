/* Tests SHA-256 against known digests, however the input is cut up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <string.h>

#include "base/sha256.h"

typedef struct {
    char text[2 * SHA256_BYTES + 1];
} Digest;

static Digest digest_of(const void *bytes, size_t size, size_t piece) {
    Sha256 hash;
    sha256_begin(&hash);
    for (size_t done = 0; done < size; done += piece)
        sha256_add(&hash, (const char *)bytes + done, size - done < piece ? size - done : piece);
    uint8_t raw[SHA256_BYTES];
    sha256_end(&hash, raw);
    Digest digest;
    for (size_t index = 0; index < SHA256_BYTES; index++)
        snprintf(digest.text + 2 * index, 3, "%02x", raw[index]);
    return digest;
}

static void expect_digest(const void *bytes, size_t size, const char *expected) {
    /* Long pieces use the processor's SHA instructions where it has them; short ones never do. */
    static const size_t pieces[] = {1, 7, 63, 64, 65, 1000, 20001, 1 << 20};
    for (size_t index = 0; index < sizeof pieces / sizeof *pieces; index++) {
        Digest digest = digest_of(bytes, size, pieces[index]);
        assert_string_equal(digest.text, expected);
    }
}

static void short_messages(void **state) {
    (void)state;
    expect_digest("", 0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    expect_digest("abc", 3, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

/* The digests are those of Python's hashlib. The short sizes lie on the edges of the padding rule. */
static void lengths_around_a_block_and_a_long_one(void **state) {
    (void)state;
    static uint8_t bytes[100000];
    for (size_t index = 0; index < sizeof bytes; index++) bytes[index] = (uint8_t)(index * index % 251);
    expect_digest(bytes, 55, "377e108c2110107eb912f1e2b71e66d850df0afe3b331dd9bc6f5a26d5e0dca4");
    expect_digest(bytes, 56, "95e145395bcfad556a032213dd74180824b5b23afd0621ce6ddf04f815589e3b");
    expect_digest(bytes, 63, "d2d6483e7d909a51441bdf830d4784cb5bbb7dfcfce8a04dc9f2a47a7f2c198d");
    expect_digest(bytes, 64, "9c56fcaaca78a255e4a91c4abe5e1357df2104abdfc8d3d541c7977fef69bc78");
    expect_digest(bytes, 100000, "d5b423763b8adf8b24fbd9edd7432034fa1388ed41de83b9d95f1aa7662d526b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_messages),
        cmocka_unit_test(lengths_around_a_block_and_a_long_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
