/* SHA-256 (FIPS 180-4), for cache keys. */
#include "base/sha256.h"

#include <stdbool.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

enum { BLOCK = 64 };

static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static void compress_portably(uint32_t state[8], const uint8_t *block) {
    uint32_t words[64];
    for (int index = 0; index < 16; index++, block += 4)
        words[index] =
            (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
#pragma GCC unroll 64
    for (int index = 0; index < 64; index++) {
        if (index >= 16) {
            uint32_t early = words[index - 15], late = words[index - 2];
            words[index] = words[index - 16] + (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) +
                           words[index - 7] + (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
        }
        uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) +
                         round_constants[index] + words[index];
        uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));
        h = g, g = f, f = e, e = d + first;
        d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

#if defined(__x86_64__)
static bool has_sha_instructions(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_SHA);
}

/* The instructions keep the state as two vectors, ABEF and CDGH, and do two rounds at a time. */
__attribute__((target("sha,ssse3"))) static void compress_natively(uint32_t state[8], const uint8_t *block,
                                                                   size_t blocks) {
    const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
    __m128i abef = _mm_set_epi32((int)state[0], (int)state[1], (int)state[4], (int)state[5]);
    __m128i cdgh = _mm_set_epi32((int)state[2], (int)state[3], (int)state[6], (int)state[7]);
    for (; blocks; blocks--, block += BLOCK) {
        __m128i words[16], old_abef = abef, old_cdgh = cdgh;
#pragma GCC unroll 16
        for (int index = 0; index < 16; index++) {
            if (index < 4) {
                words[index] = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)block + index), big_endian);
            } else {
                __m128i partial = _mm_add_epi32(_mm_sha256msg1_epu32(words[index - 4], words[index - 3]),
                                                _mm_alignr_epi8(words[index - 1], words[index - 2], 4));
                words[index] = _mm_sha256msg2_epu32(partial, words[index - 1]);
            }
            __m128i sum =
                _mm_add_epi32(words[index], _mm_loadu_si128((const __m128i *)round_constants + index));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, sum);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(sum, 8));
        }
        abef = _mm_add_epi32(abef, old_abef);
        cdgh = _mm_add_epi32(cdgh, old_cdgh);
    }
    uint32_t lanes[8];
    memcpy(lanes, &abef, sizeof abef);
    memcpy(lanes + 4, &cdgh, sizeof cdgh);
    static const int lane_of[8] = {3, 2, 7, 6, 1, 0, 5, 4};
    for (int index = 0; index < 8; index++) state[index] = lanes[lane_of[index]];
}
#endif

static void compress(uint32_t state[8], const uint8_t *bytes, size_t blocks) {
#if defined(__x86_64__)
    /* Asking the processor is slow in a virtual machine, and pays only for long inputs. */
    if (blocks >= 256 && has_sha_instructions()) {
        compress_natively(state, bytes, blocks);
        return;
    }
#endif
    for (size_t block = 0; block < blocks; block++) compress_portably(state, bytes + block * BLOCK);
}

void sha256_begin(Sha256 *hash) {
    *hash = (Sha256){.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                               0x1f83d9ab, 0x5be0cd19}};
}

void sha256_add(Sha256 *hash, const void *bytes, size_t size) {
    if (!size) return;
    const uint8_t *at = bytes;
    size_t held = hash->length % BLOCK;
    hash->length += size;
    if (held) {
        size_t taken = size < BLOCK - held ? size : BLOCK - held;
        memcpy(hash->block + held, at, taken);
        if (held + taken < BLOCK) return;
        compress(hash->state, hash->block, 1);
        at += taken;
        size -= taken;
    }
    compress(hash->state, at, size / BLOCK);
    memcpy(hash->block, at + size / BLOCK * BLOCK, size % BLOCK);
}

void sha256_end(Sha256 *hash, uint8_t digest[SHA256_BYTES]) {
    static const uint8_t padding[BLOCK] = {0x80};
    uint8_t bits[8];
    for (int index = 0; index < 8; index++) bits[index] = (uint8_t)(hash->length * 8 >> (56 - 8 * index));
    sha256_add(hash, padding, BLOCK - (hash->length + sizeof bits) % BLOCK);
    sha256_add(hash, bits, sizeof bits);
    for (int index = 0; index < SHA256_BYTES; index++)
        digest[index] = (uint8_t)(hash->state[index / 4] >> (24 - 8 * (index % 4)));
}
