/* Copper by the embedded-atom method, as three launches: the density at each atom, the energy of embedding the
 * atom in it, and the repulsion of the pairs. Forces need no kernel of their own.
 *
 * The functions are the second-moment model of Cleri and Rosato, Phys. Rev. B 48, 22 (1993), which sums over five
 * shells. Here they fade out between the fifth and the sixth. */
#pragma gradyn cutoff 6.2
#pragma gradyn elements Cu
#pragma gradyn launches gather_density embed repel

#define REPULSION 0.0855 /* eV */
#define HOPPING 1.224    /* eV */
#define P 10.960
#define Q 2.278
#define NEAREST 2.556 /* Å */
#define FADE 5.8      /* Å */
#define CUTOFF 6.2    /* Å */

/* exp(-rate (r / NEAREST - 1)), brought to zero with two continuous derivatives. */
__device__ double decay(const double *v, double rate) {
    double r = sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]), t = fmax(r - FADE, 0.0) / (CUTOFF - FADE);
    return exp(-rate * (r / NEAREST - 1)) * (1 - t * t * t * (10 - 15 * t + 6 * t * t));
}

__global__ void gather_density(double *density, const int *offsets, const double *vectors, int atoms) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= atoms) return;
    double sum = 0;
    for (int p = offsets[i]; p < offsets[i + 1]; p++) sum += HOPPING * HOPPING * decay(vectors + 3 * p, 2 * Q);
    density[i] = sum;
}

__global__ void embed(double *energies, const double *density, int atoms) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < atoms) energies[i] = -sqrt(density[i]);
}

__global__ void repel(double *energies, const int *offsets, const double *vectors, int atoms) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= atoms) return;
    double sum = 0;
    for (int p = offsets[i]; p < offsets[i + 1]; p++) sum += REPULSION * decay(vectors + 3 * p, P);
    energies[i] += sum;
}
