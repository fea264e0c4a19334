/* What the kernels of an array program are written in on the CPU. It follows cpu_prelude.h and
 * array_scalars.h. */
#define KERNEL_HEAD(name) WIDE void name(const Launch *launch)
#define OPEN_KERNEL const long first = launch->begin[0], end = launch->end[0]
#define FOR_ITEMS for (long item = first; item < end; item++)
#define IS_FIRST_ITEM (first == 0)
#define OPERAND(number) ((const long *)launch->constants)[number]
#define HEAP_BUFFER(type, name, number) type *const name = (type *)OPERAND(number)
#define INPUT_BUFFER(type, name, number) HEAP_BUFFER(const type, name, number)
#define CONSTANT_BUFFER INPUT_BUFFER

/* At the end of an axis only the first `used` lanes are. The others repeat lane 0 wherever they would read.
 */
#define USED_LANE(used) (lane < (used) ? lane : 0)
#define ALL_LANES _Pragma("GCC unroll 16") for (int lane = 0; lane < LANES; lane++)
#define FOR_LANES(used) ALL_LANES if (lane < (used))
#define LANES_OF_real(name, formula)                                                                         \
    vec name = {0};                                                                                          \
    ALL_LANES name[lane] = formula
#define LANES_OF_int(name, formula)                                                                          \
    ivec name = {0};                                                                                         \
    ALL_LANES name[lane] = -(integer)(formula)
#define LANES_OF_long(name, formula)                                                                         \
    long name[LANES];                                                                                        \
    ALL_LANES name[lane] = formula

#define LANE_NUMBERS ((ivec){EACH_LANE(SAME)})
#define splat_truth(truth) ((ivec){0} - (integer)(truth))
#define only_some(value, used, rest) ((used) == LANES ? (value) : first_lanes(value, used, rest))

/* first + lane * step, or far from 0 if that is. */
INLINE ivec positions_from(long first, int step) {
    return (integer)long_max(long_min(first, 1 << 20), -(1 << 20)) + LANE_NUMBERS * (integer)step;
}

#if defined(__AVX512F__) && LANES * REAL_SIZE == 64
INLINE vec load_part(const real *address, long used) {
    vec value;
    __asm__("vmovu" PACKED " %1, %0%{%2%}%{z%}"
            : "=v"(value)
            : "m"(load(address)), "Yk"((unsigned short)((1U << used) - 1)));
    return value;
}
#elif defined(__AVX__) && LANES * REAL_SIZE == 32
INLINE vec load_part(const real *address, long used) {
    vec value;
    __asm__("vmaskmov" PACKED " %1, %2, %0"
            : "=x"(value)
            : "m"(load(address)), "x"(LANE_NUMBERS < (integer)used));
    return value;
}
#else
OUTLINE vec load_part(const real *address, long used) {
    vec value = {0};
    FOR_LANES(used) value[lane] = address[lane];
    return value;
}
#endif

INLINE vec load_some(const real *address, long used) {
    return __builtin_expect(used == LANES, 1) ? load(address) : load_part(address, used);
}

/* The entries 0, 2, 4 and so on. */
#define TWICE(lane) (2 * (lane))
INLINE vec load_every_other(const real *address, long used) {
    const long span = 2 * used - 1;
    const vec low = load_some(address, long_min(span, LANES));
    return SHUFFLE(low, span > LANES ? load_part(address + LANES, span - LANES) : low, TWICE);
}

OUTLINE void store_part(real *address, vec value, long used) {
    real lanes[LANES];
    store(lanes, value);
    const real *next = lanes;
#pragma GCC unroll 4
    for (int piece = LANES / 2; piece; piece /= 2) {
        if (!(used & piece)) continue;
        __builtin_memcpy(address, next, piece * sizeof(real));
        address += piece;
        next += piece;
    }
}

INLINE void store_some(real *address, vec value, long used) {
    if (__builtin_expect(used == LANES, 1))
        store(address, value);
    else
        store_part(address, value, used);
}

#define vec_add real_add
#define vec_sub real_sub
#define vec_mul real_mul
#define vec_div real_div
#define vec_neg real_neg
#define vec_not(a) (~(a))
#define vec_guarded_mul op_guarded_mul
#define vec_abs op_abs
#define vec_sign op_sign
#define vec_pow op_pow
#define vec_sigmoid op_sigmoid
#define vec_softplus op_softplus

/* Compilers do not find these instructions. The last two give their second operand for NaN. */
#if defined(__AVX__) && LANES * REAL_SIZE == 32
INLINE vec vec_select(ivec mask, vec yes, vec no) {
    __asm__("vblendv" PACKED " %3, %2, %1, %0" : "=x"(no) : "x"(no), "x"(yes), "x"(mask));
    return no;
}
#define EXTREME(name)                                                                                        \
    INLINE vec vec_##name(vec a, vec b) {                                                                    \
        __asm__("v" #name PACKED " %2, %1, %0" : "=x"(b) : "x"(a), "x"(b));                                  \
        return (vec)((ivec)b | (a != a));                                                                    \
    }
EXTREME(max)
EXTREME(min)
#else
#define vec_select blend
#define vec_max op_max
#define vec_min op_min
#endif

/* From this size on every real is whole. Adding it to a smaller one rounds that. */
#define ALL_WHOLE splat(BY_PRECISION(0x1p23, 0x1p52))

INLINE vec with_sign_of(vec size, vec a) { return (vec)((ivec)size | ((ivec)a & (ivec)splat(-0.0))); }

INLINE vec vec_round(vec a) {
    vec size = op_abs(a);
    return blend(size < ALL_WHOLE, with_sign_of(size + ALL_WHOLE - ALL_WHOLE, a), a);
}

INLINE vec vec_floor(vec a) {
    vec nearest = vec_round(a);
    return nearest - truth(nearest > a);
}

OUTLINE vec rem_by_lane(vec a, vec b) {
    ALL_LANES a[lane] = real_rem(a[lane], b[lane]);
    return a;
}

/* With a fused multiply-add, what is left by the nearest quotient is exact. Sizes for which that quotient is
 * not sure go to the C library. */
INLINE vec vec_rem(vec a, vec b) {
#if defined(__FMA__) || defined(__aarch64__)
    vec size = op_abs(a), period = op_abs(b), turns = size / period;
    union {
        ivec lanes;
        long long words[sizeof(ivec) / 8];
    } sure = {(turns < ALL_WHOLE / 4) & (period < splat(inf))};
    long long all = -1;
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof(ivec) / 8; i++) all &= sure.words[i];
    if (__builtin_expect(all != -1, 0)) return rem_by_lane(a, b);
    vec rest = size - (turns + ALL_WHOLE - ALL_WHOLE) * period;
    return with_sign_of(rest + blend(rest < 0, period, splat(0)), a);
#else
    return rem_by_lane(a, b);
#endif
}

#define OF_LANES(name)                                                                                       \
    INLINE real name##_of_lanes(vec value) {                                                                 \
        _Pragma("GCC unroll 4") for (int summed = 1; summed < LANES; summed *= 2) {                          \
            vec other = value;                                                                               \
            ALL_LANES other[lane] = value[lane ^ summed];                                                    \
            value = vec_##name(value, other);                                                                \
        }                                                                                                    \
        return value[0];                                                                                     \
    }
OF_LANES(add)
OF_LANES(max)
OF_LANES(min)
