/* The printer's operations on a GPU. Each loop defines `vec`, the lanes that one thread holds, and `sub`, the
 * thread's place in the team that stands for a vector of TEAM lanes. */
#define splat(x) ((vec)(x))
#define load(address) (((GLOBAL const vec *)(address))[sub])
#define store(address, value) (((GLOBAL vec *)(address))[sub] = splat(value))

#define ZERO splat((real)0)
#define ONE splat((real)1)
#define IS_NAN(a) (splat(a) != splat(a))

#define op_guarded_mul(a, b) choose(splat(a) == ZERO, ZERO, splat(a) * splat(b))
#define op_div(a, b) (splat(a) / splat(b))
#define op_pow(a, b) pow(splat(a), splat(b))
#define op_max(a, b) choose(splat(a) > splat(b) || IS_NAN(a), splat(a), splat(b))
#define op_min(a, b) choose(splat(a) < splat(b) || IS_NAN(a), splat(a), splat(b))
#define op_less(a, b) choose(splat(a) < splat(b), ONE, ZERO)
#define op_less_equal(a, b) choose(splat(a) <= splat(b), ONE, ZERO)
#define op_equal(a, b) choose(splat(a) == splat(b), ONE, ZERO)
#define op_select(a, b, c) choose(splat(a) != ZERO, splat(b), splat(c))
#define op_sign(a) choose(splat(a) > ZERO, ONE, choose(splat(a) < ZERO, -ONE, splat(a)))
#define op_sigmoid(a) (ONE / (ONE + exp(-splat(a))))
#define op_softplus(a) (choose(splat(a) > ZERO, splat(a), ZERO) + log1p(exp(-fabs(splat(a)))))
#define op_abs(a) fabs(splat(a))
#define op_floor(a) floor(splat(a))
#define op_sqrt(a) sqrt(splat(a))
#define op_exp(a) exp(splat(a))
#define op_log(a) log(splat(a))
#define op_sin(a) sin(splat(a))
#define op_cos(a) cos(splat(a))
#define op_acos(a) acos(splat(a))
#define op_atan(a) atan(splat(a))
/* PoCL's stops just short of 1, and the slope 1 - tanh² then never vanishes. */
#define op_tanh(a)                                                                                           \
    choose(fabs(splat(a)) > splat((real)(sizeof(real) == 4 ? 10 : 20)), op_sign(a), tanh(splat(a)))
#define op_erf(a) erf(splat(a))

/* Where one of several sums lies, or one of several values that a row picks from. */
typedef struct {
    int buffer, stride, column;
} Slot;
#define SLOT_ROW(slot, row) (BUFFER((slot).buffer) + (row) * (slot).stride + (slot).column)

/* The groups that a loop needs in this tile. */
#define GROUPS_FOR(domain, threads)                                                                          \
    (((END(domain) - BEGIN(domain)) * (threads) + GROUP_SIZE - 1) / GROUP_SIZE)

/* A *party* is the threads whose running sums add up to the same results: so many of them, `stride` apart,
 * within TEAM threads. They combine a few sums at once, and the thread of rank i ends up with the i-th. */
#define RANK(party, stride) (THREAD / (stride) % (party))

#if SHUFFLES

/* `count` is a power of two. In each step a thread hands half of its sums to a partner and takes the
 * partner's other half, so that it needs about one shuffle for each sum. Partners are fewer than 32 threads
 * apart, so this holds for warps of 32 and of 64. */
template <int count, int party, int stride, bool maximum> FUNCTION real combine(real (&sums)[count]) {
#pragma unroll
    for (int half = count / 2; half > 0; half /= 2) {
        const bool upper = THREAD & (half * stride);
#pragma unroll
        for (int i = 0; i < count / 2; i++) {
            if (i >= half) continue;
            const real low = sums[i], high = sums[i + half];
            const real kept = upper ? high : low, taken = SHUFFLE_XOR(upper ? low : high, half * stride);
            sums[i] = maximum ? larger(kept, taken) : kept + taken;
        }
    }
#pragma unroll
    for (int half = count; half < party; half *= 2) {
        const real taken = SHUFFLE_XOR(sums[0], half * stride);
        sums[0] = maximum ? larger(sums[0], taken) : sums[0] + taken;
    }
    return sums[0];
}

#else

/* Without shuffles, BATCH sums at a time go through shared memory. The odd stride spreads the banks. */
#define DECLARE_SCRATCH SHARED real scratch[BATCH * (GROUP_SIZE + 1)]
#define SCRATCH(sum) (scratch + (sum) * (GROUP_SIZE + 1) + THREAD)

FUNCTION real reduce(SHARED_SPACE const real *values, int count, int stride, int maximum) {
    real result = values[0];
    for (int i = 1; i < count; i++)
        result = maximum ? larger(result, values[i * stride]) : result + values[i * stride];
    return result;
}

/* This thread's one among `count` sums, which lie in the scratch from `first` on. */
#define COMBINE(first, count, party, stride, maximum)                                                        \
    (RANK(party, stride) < (count)                                                                           \
         ? reduce(SCRATCH((first) + RANK(party, stride)) - RANK(party, stride) * (stride), party, stride,    \
                  maximum)                                                                                   \
         : 0)

#endif
