"""Seeded kernels with every kind of control, which have no races and whose values stay small."""

import random

PARAMETERS = "double *y, const double *x, double *total, double gain, int n"
BLOCK = 64
HELPERS = """
struct Two { double a; int tag; double b; };
__device__ Two turn(Two two, double by) {
    if (by > 0.4) return Two{two.b, two.tag + 1, sin(two.a * by)};
    for (int k = 0; k < 3; k++) {
        if (two.a > two.b + k * 0.1) return two;
        two.a = cos(two.a + by);
    }
    two.tag = 7;
    return two;
}
__device__ void mix(double &into, const double *from) { into = 0.5 * into + sin(*from); }
"""


class Writer:
    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self, counters):
        return f"({self.pick('i', 'i / 3', 'n', *counters)} + {self.random.randrange(9)})"

    def place(self, counters):
        return self.pick("a", "b", "c", "*p", f"own[{self.index(counters)} % 5]", "y[i]", "two.a", "two.b")

    def real(self, counters, depth=2):
        if not depth:
            return self.pick(
                self.place(counters), self.place(counters), f"x[{self.index(counters)} % 50]", "gain"
            )
        u, v = self.real(counters, depth - 1), self.real(counters, self.random.randrange(depth))
        return self.pick(
            f"sin({u} + {v})",
            f"tanh({u} * {v})",
            f"(0.4 * {u} - 0.3 * {v})",
            f"({u} / (2 + cos({v})))",
            f"fmax({u}, {v} - 0.0137)",
            f"atan2({u}, 1 + exp(-fabs({v} + 0.021)))",
            f"({self.condition(counters)} ? {u} : {v})",
        )

    def condition(self, counters):
        tests = [f"{self.index(counters)} % 3 == 0", f"{self.real(counters, 0)} > 0.2137", "two.tag % 2"]
        one, other = self.random.sample(tests, 2)
        return self.pick(one, one, f"({one} && {other})", f"({one} || {other})")

    def body(self, depth, counters, together, in_loop):
        count = self.random.randint(1, 3)
        return (
            "{\n"
            + "\n".join(self.statement(depth - 1, counters, together, in_loop) for _ in range(count))
            + "\n}"
        )

    def loop(self, depth, counters, together):
        self.count += 1
        k = f"k{self.count}"
        together = together and self.random.random() < 0.6
        end = self.pick("3", "n") if together else self.pick("3", "n", "i % 4", f"{self.index(counters)} % 4")
        body = self.body(depth, [*counters, k], together, not together)
        more = "" if together else self.pick("", f" && !({self.condition(counters)})")
        return self.pick(
            f"for (int {k} = 0; {k} < {end}{more}; {k}++) {body}",
            f"for (int {k} = 2 * ({end}); {k} > 0; {k} -= 2) {body}",
            f"{{ int {k} = 0; while ({k}++ < {end}{more}) {body} }}",
            f"{{ int {k} = 0; do {body} while (++{k} < {end}); }}",
        )

    def statement(self, depth, counters, together, in_loop):
        """With `together`, all threads of the block are sure to get here."""
        place, real = self.place(counters), self.real(counters)
        choices = [
            f"{place} = {real};",
            f"{place} = {real};",
            f"{place} += 0.1 * {real};",
            f"mix({place}, &{self.pick('a', 'own[2]', 'x[i % 50]')});",
            f"two = turn(two, {real});",
            f"p = {self.pick('&b', '&c', 'own + i % 5')};",
            f"atomicAdd(total + {self.index(counters)} % 4, {real});",
        ]
        if together:
            other = f"(threadIdx.x + {self.random.randrange(1, BLOCK)}) % {BLOCK}"
            choices += [
                f"tile[threadIdx.x] = {real}; __syncthreads(); {place} = tile[{other}]; __syncthreads();",
                f"a = {real}; b = __shfl_{self.pick('xor', 'up', 'down')}_sync"
                f"(~0u, a, {self.pick(1, 5, 16)});",
                f"c = __shfl_sync(~0u, c * b, {self.index(counters)} * 7 % 32); c = sin(c);",
            ]
        if in_loop:
            choices += [f"if ({self.condition(counters)}) {self.pick('break', 'continue')};"] * 2
        if depth <= 0 or self.random.random() < 0.45:
            return self.pick(*choices)
        kind = self.random.randrange(5)
        if kind > 1:
            return self.loop(depth, counters, together)
        one, other, last = (self.body(depth, counters, False, in_loop) for _ in range(3))
        if kind:
            return f"if ({self.condition(counters)}) {one}" + self.pick("", f" else {other}")
        cases = f"case 0: {one} case 2: {other} break; case 3: break; default: {last}"
        return f"switch ({self.index(counters)} % 5) {{ {cases} }}"


def source(seed):
    """The kernel is named random_SEED, and needs HELPERS. Every other one has threads that work together."""
    writer = Writer(seed)
    statements = "\n".join(writer.statement(2, [], seed % 2 == 1, False) for _ in range(4))
    return f"""
    __global__ void random_{seed}({PARAMETERS}) {{
        __shared__ double tile[{BLOCK}];
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        double a = x[i % 50], b = y[i], c = gain, own[5] = {{a, b * c, 0.3}}, *p = &c;
        Two two = {{b, i, -a}};
        {statements}
        if ({writer.condition([])}) return;
        y[i] += a * b + c + own[i % 5] + two.a * two.b;
    }}"""
