/* Asks the processor which instructions generated code may use. */
#include "device/cc_target.h"

#include "device/cc.h"

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Leaf;

/* Zero for a leaf that the processor lacks. */
static Leaf read_leaf(unsigned number, unsigned part) {
    Leaf leaf = {0};
    __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

/* The register files that the operating system saves. The others must not be used. */
static unsigned saved_registers(void) {
    if (!(read_leaf(1, 0).ecx & bit_OSXSAVE)) return 0;
    unsigned low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

CcTarget cc_target(void) {
    enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6 };
    unsigned saved = saved_registers();
    if ((saved & SAVES_AVX512) == SAVES_AVX512 && (read_leaf(7, 0).ebx & bit_AVX512F))
        return (CcTarget){64, 32};
    if ((saved & SAVES_AVX) == SAVES_AVX && (read_leaf(1, 0).ecx & bit_AVX)) return (CcTarget){32, 16};
    return (CcTarget){16, 16};
}

/* Vendor, model and feature bits. The words that number the core are left out. */
void cc_identify_target(Sha256 *key) {
    Leaf vendor = read_leaf(0, 0), basic = read_leaf(1, 0), extended = read_leaf(0x80000001, 0);
    Leaf features = read_leaf(7, 0), later = read_leaf(7, 1);
    const unsigned words[] = {vendor.ebx,   vendor.ecx,   vendor.edx,   basic.eax,        basic.ecx,
                              basic.edx,    extended.ecx, extended.edx, features.ebx,     features.ecx,
                              features.edx, later.eax,    later.edx,    saved_registers()};
    sha256_add(key, words, sizeof words);
}

#else
#include <sys/auxv.h>

CcTarget cc_target(void) {
#if defined(__aarch64__)
    return (CcTarget){16, 32};
#else
    return (CcTarget){16, 16};
#endif
}

void cc_identify_target(Sha256 *key) {
    const unsigned long words[] = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
    sha256_add(key, words, sizeof words);
}
#endif
