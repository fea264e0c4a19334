/* What a kernel may use of CUDA, HIP and the standard library. Clang reads this, as C++, in place of all
 * their headers. The functions without bodies are those that calls.c knows. */
// clang-format off
#define __CUDACC__ 1
#define __CUDA_ARCH__ 700
#define __CUDACC_VER_MAJOR__ 12
#define CUDART_VERSION 12000
#define _POSIX_VERSION 200809L
/* The slicer reads and removes these two, and turns gradyn_static into `static` where that is needed. */
#define __global__ __global__
#define __device__ __device__
#define __shared__ gradyn_static __attribute__((section("shared")))
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define restrict __restrict__
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

#define NULL __null
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VAL __builtin_inf()
#define HUGE_VALF INFINITY
#define CUDART_INF_F INFINITY
#define CUDART_PI_F 3.141592654f
#define CUDART_PI M_PI
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define CHAR_BIT 8
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MAX __INT_MAX__
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX __LONG_MAX__
#define LLONG_MAX __LONG_LONG_MAX__
#define ULONG_MAX (~0ul)
#define ULLONG_MAX (~0ull)
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define RAND_MAX INT_MAX
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define offsetof __builtin_offsetof
#define assert(condition) ((condition) ? (void)0 : gradyn_trap())

/* Stands for a member whose type is not known. It cannot be initialized from a value. */
struct gradyn_unknown { gradyn_unknown() = default; private: char byte; };

#define GRADYN_STD(name) namespace std { using ::name; }
#define GRADYN_TYPE(name, ...) typedef __VA_ARGS__ name; GRADYN_STD(name)
GRADYN_TYPE(size_t, unsigned long) GRADYN_TYPE(ptrdiff_t, long) GRADYN_TYPE(ssize_t, long)
GRADYN_TYPE(uintptr_t, unsigned long) GRADYN_TYPE(intptr_t, long)
GRADYN_TYPE(int8_t, signed char) GRADYN_TYPE(int16_t, short) GRADYN_TYPE(int32_t, int) GRADYN_TYPE(int64_t, long)
GRADYN_TYPE(uint8_t, unsigned char) GRADYN_TYPE(uint16_t, unsigned short) GRADYN_TYPE(uint32_t, unsigned)
GRADYN_TYPE(uint64_t, unsigned long) typedef unsigned uint; typedef unsigned short ushort; typedef unsigned long ulong;

#define GRADYN_VECTORS(name, type) \
    struct name##1 { type x; }; \
    struct alignas(2 * sizeof(type)) name##2 { type x, y; }; \
    struct name##3 { type x, y, z; }; \
    struct alignas(sizeof(type) < 4 ? 4 * sizeof(type) : 16) name##4 { type x, y, z, w; }; \
    inline name##1 make_##name##1(type x) { return {x}; } \
    inline name##2 make_##name##2(type x, type y) { return {x, y}; } \
    inline name##3 make_##name##3(type x, type y, type z) { return {x, y, z}; } \
    inline name##4 make_##name##4(type x, type y, type z, type w) { return {x, y, z, w}; }
GRADYN_VECTORS(char, signed char) GRADYN_VECTORS(uchar, unsigned char) GRADYN_VECTORS(short, short)
GRADYN_VECTORS(ushort, unsigned short) GRADYN_VECTORS(int, int) GRADYN_VECTORS(uint, unsigned)
GRADYN_VECTORS(long, long) GRADYN_VECTORS(ulong, unsigned long) GRADYN_VECTORS(longlong, long long)
GRADYN_VECTORS(ulonglong, unsigned long long) GRADYN_VECTORS(float, float) GRADYN_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
};
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace std {
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool on, class T = void> using enable_if_t = typename enable_if<on, T>::type;
template <class T, T v> struct integral_constant { static constexpr T value = v; constexpr operator T() const { return v; } };
template <bool v> using bool_constant = integral_constant<bool, v>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;
template <class A, class B> struct is_same : bool_constant<__is_same(A, B)> {};
template <class A, class B> constexpr bool is_same_v = __is_same(A, B);
template <bool, class A, class B> struct conditional { typedef A type; };
template <class A, class B> struct conditional<false, A, B> { typedef B type; };
template <bool on, class A, class B> using conditional_t = typename conditional<on, A, B>::type;
template <class T> constexpr const T &min(const T &a, const T &b) { return b < a ? b : a; }
template <class T> constexpr const T &max(const T &a, const T &b) { return a < b ? b : a; }
template <class T> constexpr const T &clamp(const T &x, const T &low, const T &high) { return x < low ? low : high < x ? high : x; }
template <class T> void swap(T &a, T &b) { T old = a; a = b; b = old; }
template <class T> struct numeric_limits;
#define GRADYN_LIMITS(T, least, most, bottom, step, beyond) template <> struct numeric_limits<T> { \
    static constexpr T min() { return least; } static constexpr T max() { return most; } \
    static constexpr T lowest() { return bottom; } static constexpr T epsilon() { return step; } \
    static constexpr T infinity() { return beyond; } };
GRADYN_LIMITS(float, FLT_MIN, FLT_MAX, -FLT_MAX, FLT_EPSILON, INFINITY)
GRADYN_LIMITS(double, DBL_MIN, DBL_MAX, -DBL_MAX, DBL_EPSILON, HUGE_VAL)
GRADYN_LIMITS(int, INT_MIN, INT_MAX, INT_MIN, 0, 0) GRADYN_LIMITS(unsigned, 0, UINT_MAX, 0, 0, 0)
}
/* The type R, if A and B are numbers. Clang 14 cannot mangle a built-in trait in a signature. */
template <class T> struct gradyn_number : std::bool_constant<__is_arithmetic(T) || __is_enum(T)> {};
template <class R, class A, class B = A> using gradyn_numeric = std::enable_if_t<gradyn_number<A>::value && gradyn_number<B>::value, R>;

extern "C" void gradyn_trap();
inline void __trap() { gradyn_trap(); }
template <class... Values> int printf(const char *, Values...) { return 0; }
inline void *memcpy(void *to, const void *from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
#define memset __builtin_memset
GRADYN_STD(printf) GRADYN_STD(memcpy)

/* math.h */

#define GRADYN_OVERLOAD(name) \
    inline float name(float x) { return name##f(x); } \
    template <class T> gradyn_numeric<double, T> name(T x) { return name((double)x); } GRADYN_STD(name) GRADYN_STD(name##f)
#define GRADYN_UNARY(name) extern "C" double name(double); extern "C" float name##f(float); GRADYN_OVERLOAD(name)
#define GRADYN_FORMULA(name, ...) \
    inline double name(double x) { typedef double T; return __VA_ARGS__; } \
    inline float name##f(float x) { typedef float T; return __VA_ARGS__; } GRADYN_OVERLOAD(name)
#define GRADYN_BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float); \
    inline float name(float x, float y) { return name##f(x, y); } \
    template <class A, class B> gradyn_numeric<double, A, B> name(A x, B y) { return name((double)x, (double)y); } \
    GRADYN_STD(name) GRADYN_STD(name##f)
GRADYN_UNARY(sqrt) GRADYN_UNARY(cbrt) GRADYN_UNARY(fabs) GRADYN_UNARY(exp) GRADYN_UNARY(exp2) GRADYN_UNARY(expm1)
GRADYN_UNARY(log) GRADYN_UNARY(log2) GRADYN_UNARY(log10) GRADYN_UNARY(log1p) GRADYN_UNARY(erf) GRADYN_UNARY(erfc)
GRADYN_UNARY(sin) GRADYN_UNARY(cos) GRADYN_UNARY(tan) GRADYN_UNARY(asin) GRADYN_UNARY(acos) GRADYN_UNARY(atan)
GRADYN_UNARY(sinh) GRADYN_UNARY(cosh) GRADYN_UNARY(tanh) GRADYN_UNARY(asinh) GRADYN_UNARY(acosh) GRADYN_UNARY(atanh)
GRADYN_UNARY(floor) GRADYN_UNARY(ceil) GRADYN_UNARY(trunc) GRADYN_UNARY(round) GRADYN_UNARY(rint) GRADYN_UNARY(nearbyint)
inline float pow(float x, int y);
GRADYN_BINARY(pow) GRADYN_BINARY(atan2) GRADYN_BINARY(hypot) GRADYN_BINARY(fmod) GRADYN_BINARY(fmin) GRADYN_BINARY(fmax)
GRADYN_BINARY(copysign)
inline float pow(float x, int y) { return powf(x, (float)y); }
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
inline float fma(float a, float b, float c) { return fmaf(a, b, c); } GRADYN_STD(fma)
GRADYN_FORMULA(rsqrt, 1 / sqrt(x)) GRADYN_FORMULA(rcbrt, 1 / cbrt(x)) GRADYN_FORMULA(exp10, pow((T)10, x))
GRADYN_FORMULA(sinpi, (T)sin(M_PI * x)) GRADYN_FORMULA(cospi, (T)cos(M_PI * x))
GRADYN_FORMULA(normcdf, erfc(x * (T)-M_SQRT1_2) / 2)

#define GRADYN_REAL(T, f, letter) \
    inline void sincos##f(T x, T *s, T *c) { *s = sin(x); *c = cos(x); } \
    inline void sincospi##f(T x, T *s, T *c) { *s = sinpi(x); *c = cospi(x); } \
    inline T modf##f(T x, T *whole) { return x - (*whole = trunc(x)); } \
    inline T fdim##f(T x, T y) { return x <= y ? 0 : x - y; } \
    inline T ldexp##f(T x, int n) { return (T)(x * exp2((double)(n / 2)) * exp2((double)(n - n / 2))); } \
    inline T frexp##f(T x, int *n) { \
        if (x == 0 || !(fabs(x) < (T)INFINITY)) return *n = 0, x; \
        *n = (int)floor(log2((double)fabs(x))) + 1; \
        *n += (fabs(ldexp##f(x, -*n)) >= 1) - (fabs(ldexp##f(x, -*n)) < (T)0.5); \
        return ldexp##f(x, -*n); \
    } \
    inline T norm3d##f(T x, T y, T z) { return sqrt(x * x + y * y + z * z); } \
    inline T rnorm3d##f(T x, T y, T z) { return rsqrt(x * x + y * y + z * z); } \
    inline long lround##f(T x) { return (long)round(x); } inline long lrint##f(T x) { return (long)rint(x); } \
    inline long long llround##f(T x) { return (long)round(x); } inline long long llrint##f(T x) { return (long)rint(x); } \
    inline T abs(T x) { return fabs(x); } inline T min(T x, T y) { return fmin(x, y); } inline T max(T x, T y) { return fmax(x, y); } \
    inline bool isnan(T x) { return x != x; } inline bool isinf(T x) { return fabs(x) == (T)INFINITY; } \
    inline bool isfinite(T x) { return fabs(x) < (T)INFINITY; } inline bool signbit(T x) { return copysign((T)1, x) < 0; } \
    inline T __##letter##add_rn(T x, T y) { return x + y; } inline T __##letter##sub_rn(T x, T y) { return x - y; } \
    inline T __##letter##mul_rn(T x, T y) { return x * y; } inline T __##letter##div_rn(T x, T y) { return x / y; } \
    inline T __##letter##rcp_rn(T x) { return 1 / x; } inline T __##letter##sqrt_rn(T x) { return sqrt(x); } \
    inline T __fma##f##_rn(T x, T y, T z) { return fma(x, y, z); } \
    inline int __##T##2int_rn(T x) { return (int)rint(x); } inline int __##T##2int_rz(T x) { return (int)x; } \
    inline int __##T##2int_rd(T x) { return (int)floor(x); } inline int __##T##2int_ru(T x) { return (int)ceil(x); } \
    inline T __int2##T##_rn(int x) { return (T)x; } inline T __uint2##T##_rn(unsigned x) { return (T)x; }
GRADYN_REAL(float, f, f) GRADYN_REAL(double, , d)
inline void sincos(float x, float *s, float *c) { sincosf(x, s, c); }
inline float ldexp(float x, int n) { return ldexpf(x, n); }
inline float frexp(float x, int *n) { return frexpf(x, n); }
#define GRADYN_FAST(name) inline float __##name##f(float x) { return name##f(x); }
GRADYN_FAST(exp) GRADYN_FAST(exp10) GRADYN_FAST(log) GRADYN_FAST(log2) GRADYN_FAST(log10) GRADYN_FAST(sin) GRADYN_FAST(cos) GRADYN_FAST(tan)
inline float __powf(float x, float y) { return powf(x, y); }
inline void __sincosf(float x, float *s, float *c) { sincosf(x, s, c); }
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __double2float_rn(double x) { return (float)x; }

/* Halves are stored and computed as floats, of which clang.c warns. */
typedef float gradyn_half;
typedef gradyn_half half;
typedef gradyn_half __half;
typedef gradyn_half nv_bfloat16;
typedef gradyn_half __nv_bfloat16;
#define GRADYN_SAME(name) inline float name(gradyn_half x) { return x; }
GRADYN_SAME(__half2float) GRADYN_SAME(__float2half) GRADYN_SAME(__float2half_rn)
GRADYN_SAME(__bfloat162float) GRADYN_SAME(__float2bfloat16) GRADYN_SAME(__float2bfloat16_rn)

/* Integers */

#define GRADYN_ORDER(T) inline T min(T x, T y) { return y < x ? y : x; } inline T max(T x, T y) { return x < y ? y : x; }
GRADYN_ORDER(int) GRADYN_ORDER(unsigned) GRADYN_ORDER(long) GRADYN_ORDER(unsigned long) GRADYN_ORDER(long long) GRADYN_ORDER(unsigned long long)
template <class A, class B, gradyn_numeric<std::enable_if_t<!std::is_same<A, B>::value, int>, A, B> = 0> auto min(A x, B y) { return min((decltype(x + y))x, (decltype(x + y))y); }
template <class A, class B, gradyn_numeric<std::enable_if_t<!std::is_same<A, B>::value, int>, A, B> = 0> auto max(A x, B y) { return max((decltype(x + y))x, (decltype(x + y))y); }
inline unsigned umin(unsigned x, unsigned y) { return min(x, y); }
inline unsigned umax(unsigned x, unsigned y) { return max(x, y); }
#define GRADYN_ABS(name, T) inline T name(T x) { return x < 0 ? -x : x; }
GRADYN_ABS(abs, int) GRADYN_ABS(abs, long) GRADYN_ABS(abs, long long) GRADYN_ABS(labs, long) GRADYN_ABS(llabs, long long)
GRADYN_STD(abs) GRADYN_STD(isnan) GRADYN_STD(isinf) GRADYN_STD(isfinite) GRADYN_STD(signbit)
inline int __mul24(int x, int y) { return (int)((unsigned)((int)((unsigned)x << 8) >> 8) * ((int)((unsigned)y << 8) >> 8)); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __mulhi(int x, int y) { return (int)((long)x * y >> 32); }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned)((unsigned long)x * y >> 32); }
inline int __popcll(unsigned long long x) { int count = 0; for (; x; x &= x - 1) count++; return count; }
inline int __popc(unsigned x) { return __popcll(x); }
inline int __ffs(int x) { return x ? __popc(x ^ (x - 1u)) : 0; }
inline int __clz(int x) { int count = 32; for (unsigned rest = x; rest; rest >>= 1) count--; return count; }
inline unsigned __brev(unsigned x) { unsigned y = 0; for (int i = 0; i < 32; i++) y = y << 1 | (x >> i & 1); return y; }
#define GRADYN_BITS(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
GRADYN_BITS(__float_as_int, int, float) GRADYN_BITS(__int_as_float, float, int) GRADYN_BITS(__float_as_uint, unsigned, float)
GRADYN_BITS(__uint_as_float, float, unsigned) GRADYN_BITS(__double_as_longlong, long long, double) GRADYN_BITS(__longlong_as_double, double, long long)

/* Memory */

#define GRADYN_LOAD(name) template <class T> T name(const T *place) { return *place; }
#define GRADYN_STORE(name) template <class T> void name(T *place, std::enable_if_t<true, T> value) { *place = value; }
GRADYN_LOAD(__ldg) GRADYN_LOAD(__ldca) GRADYN_LOAD(__ldcg) GRADYN_LOAD(__ldcs) GRADYN_LOAD(__ldlu) GRADYN_LOAD(__ldcv)
GRADYN_STORE(__stcg) GRADYN_STORE(__stcs) GRADYN_STORE(__stwb) GRADYN_STORE(__stwt)
inline void __threadfence() {}
inline void __threadfence_block() {}

/* The numbers are those of FlowAtomic. */
#define GRADYN_ATOMIC(name, number, T, tag) extern "C" T gradyn_atomic_##number##_##tag(T *, T, T); \
    inline T name(T *place, T value) { return gradyn_atomic_##number##_##tag(place, value, 0); } \
    inline T name##_block(T *place, T value) { return name(place, value); }
#define GRADYN_ATOMICS(T, tag, least, most) \
    GRADYN_ATOMIC(atomicAdd, 0, T, tag) GRADYN_ATOMIC(atomicMin, least, T, tag) GRADYN_ATOMIC(atomicMax, most, T, tag) \
    GRADYN_ATOMIC(atomicAnd, 5, T, tag) GRADYN_ATOMIC(atomicOr, 6, T, tag) GRADYN_ATOMIC(atomicXor, 7, T, tag) \
    GRADYN_ATOMIC(atomicExch, 8, T, tag) extern "C" T gradyn_atomic_9_##tag(T *, T, T); \
    inline T atomicCAS(T *place, T expected, T value) { return gradyn_atomic_9_##tag(place, value, expected); } \
    inline T atomicSub(T *place, T value) { return atomicAdd(place, (T)(0ull - value)); }
GRADYN_ATOMICS(int, int, 1, 2) GRADYN_ATOMICS(unsigned, uint, 3, 4)
GRADYN_ATOMICS(long long, long, 1, 2) GRADYN_ATOMICS(unsigned long long, ulong, 3, 4)
GRADYN_ATOMIC(atomicInc, 10, unsigned, uint) GRADYN_ATOMIC(atomicDec, 11, unsigned, uint)
GRADYN_ATOMIC(atomicAdd, 0, float, float) GRADYN_ATOMIC(atomicAdd, 0, double, double)
inline float atomicExch(float *place, float value) { return __int_as_float(atomicExch((int *)place, __float_as_int(value))); }
