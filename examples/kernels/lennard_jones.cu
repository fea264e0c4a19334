/* Lennard-Jones argon, shifted so that the energy is continuous at the cutoff. */
#pragma gradyn cutoff 8.5
#pragma gradyn elements Ar

#define EPSILON 0.0104 /* eV */
#define SIGMA 3.40     /* Å */
#define CUTOFF 8.5     /* Å */

__device__ double pair_energy(double square) {
    double ratio = SIGMA * SIGMA / square, sixth = ratio * ratio * ratio;
    return 4 * EPSILON * sixth * (sixth - 1);
}

__global__ void lennard_jones(double *energies, const int *offsets, const double *vectors, int atoms) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= atoms) return;
    double energy = 0;
    for (int p = offsets[i]; p < offsets[i + 1]; p++) {
        const double *v = vectors + 3 * p;
        energy += pair_energy(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]) - pair_energy(CUTOFF * CUTOFF);
    }
    energies[i] = energy / 2;
}
