/* Stillinger and Weber's silicon (Phys. Rev. B 31, 5262), with the parameters of LAMMPS's Si.sw. */
#pragma gradyn cutoff 3.77118
#pragma gradyn elements Si

#define EPSILON 2.1683 /* eV */
#define SIGMA 2.0951   /* Å */
#define CUTOFF 3.77118 /* Å: 1.8 SIGMA */
#define A 7.049556277
#define B 0.6022245584
#define LAMBDA 21.0
#define GAMMA 1.2
#define IDEAL_COSINE (-0.333333333333)

__device__ double dot(const double *u, const double *v) { return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]; }

/* Rounding must not carry a pair across the pole at the cutoff. */
__device__ double fade(double r, double steepness) {
    return exp(steepness * SIGMA / fmin(r - CUTOFF, -1e-6));
}

__global__ void stillinger_weber(double *energies, const int *offsets, const double *vectors, int atoms) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= atoms) return;
    double stretching = 0, bending = 0;
    for (int p = offsets[i]; p < offsets[i + 1]; p++) {
        const double *u = vectors + 3 * p;
        double r = sqrt(dot(u, u)), ratio = SIGMA * SIGMA / dot(u, u), weight = fade(r, GAMMA);
        stretching += (B * ratio * ratio - 1) * fade(r, 1);
        for (int q = offsets[i]; q < p; q++) {
            const double *v = vectors + 3 * q;
            double s = sqrt(dot(v, v)), bend = dot(u, v) / (r * s) - IDEAL_COSINE;
            bending += bend * bend * weight * fade(s, GAMMA);
        }
    }
    energies[i] = EPSILON * (A / 2 * stretching + LAMBDA * bending);
}
