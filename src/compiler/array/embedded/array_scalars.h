/* The operations of an array program on single numbers, on every device. `real` and MATH come before this
 * text. */
#define LEAST_LONG (-0x7fffffffffffffffL - 1)
#define UNSIGNED(x) ((unsigned long)(x))

/* These serve vectors too. */
#define any_less(a, b) ((a) < (b))
#define any_less_equal(a, b) ((a) <= (b))
#define any_equal(a, b) ((a) == (b))
#define any_and(a, b) ((a) & (b))
#define any_or(a, b) ((a) | (b))
#define any_xor(a, b) ((a) ^ (b))

#define any_not(a) (!(a))
#define any_select(condition, yes, no) ((condition) ? (yes) : (no))
#define any_to_real(a) ((real)(a))

FUNCTION long any_to_integer(real a) {
    return a != a ? 0 : a >= (real)0x1p63 ? -(LEAST_LONG + 1) : a <= (real)-0x1p63 ? LEAST_LONG : (long)a;
}

FUNCTION long any_wrap(long a, int detail) {
    const int spare = 64 - detail / 2;
    return detail % 2 ? (long)(UNSIGNED(a) << spare) >> spare : (long)(UNSIGNED(a) << spare >> spare);
}

#define long_add(a, b) (long)(UNSIGNED(a) + UNSIGNED(b))
#define long_mul(a, b) (long)(UNSIGNED(a) * UNSIGNED(b))
FUNCTION long long_div(long a, long b) { return !b ? -1 : b == -1 ? (long)(0 - UNSIGNED(a)) : a / b; }
FUNCTION long long_rem(long a, long b) { return !b ? a : b == -1 ? 0 : a % b; }
FUNCTION long long_max(long a, long b) { return a > b ? a : b; }
FUNCTION long long_min(long a, long b) { return a < b ? a : b; }

#define real_add(a, b) ((a) + (b))
#define real_sub(a, b) ((a) - (b))
#define real_mul(a, b) ((a) * (b))
#define real_div(a, b) ((a) / (b))
#define real_neg(a) (-(a))
#define real_rem MATH(fmod)
#define real_abs MATH(fabs)
#define real_floor MATH(floor)
#define real_round MATH(rint)
#define real_pow MATH(pow)
FUNCTION real real_guarded_mul(real a, real b) { return a == 0 ? 0 : a * b; }
/* In two steps, since the first then needs no branch and the second's is never taken. */
FUNCTION real real_max(real a, real b) {
    const real larger = a > b ? a : b;
    return a != a ? a : larger;
}
FUNCTION real real_min(real a, real b) {
    const real smaller = a < b ? a : b;
    return a != a ? a : smaller;
}
FUNCTION real real_sign(real a) { return a > 0 ? 1 : a < 0 ? -1 : a; }
FUNCTION real real_sigmoid(real a) { return 1 / (1 + MATH(exp)(-a)); }
FUNCTION real real_softplus(real a) { return (a > 0 ? a : 0) + MATH(log1p)(MATH(exp)(-MATH(fabs)(a))); }
/* PoCL's stops just short of 1, and the slope 1 - tanh² then never vanishes. */
FUNCTION real real_tanh(real a) {
    return MATH(fabs)(a) > (sizeof a == 4 ? 10 : 20) ? real_sign(a) : MATH(tanh)(a);
}
