/* The SOAP power spectrum (Phys. Rev. B 87, 184115) in a basis of Gaussian-type orbitals.
 *
 * `settings` holds the cutoff, sigma, the orbitals' exponents [l][k], and the matrices [l][n][k] that make
 * them orthonormal. A shell is one l and n; an order is one l and m; a channel is one species and n. A group
 * is the neighbours of one centre and species.
 *
 * Each access to an array is checked unless its index is a multiple of the thread's number plus a constant.
 * So threads keep many sums at once: for a block of orbitals, or for two tiles of channels. The last block or
 * tile may be padded, and `breadth` counts the channels with their padding. No thread is spare, so none tests
 * its number. */
#ifndef L_MAX
#define L_MAX 6
#define N_MAX 8
#define BLOCK 4
#define TILE 8
#endif
#define DEGREES (L_MAX + 1)
#define ORDERS (DEGREES * DEGREES)
#define SHELLS (DEGREES * N_MAX)
#define BLOCKS ((N_MAX + BLOCK - 1) / BLOCK)

__device__ double square_of(const double *v) { return v[0] * v[0] + v[1] * v[1] + v[2] * v[2]; }

/* An element is checked wherever the text names it, so one that is used often is first copied. */
__device__ void copy(double *to, const double *from, int count) {
    for (int k = 0; k < count; k++) to[k] = from[k];
}

/* Orbital k of a block. The last one stands in for those past the end. */
__device__ int orbital_of(int block, int k) {
    return N_MAX % BLOCK ? min(block * BLOCK + k, N_MAX - 1) : block * BLOCK + k;
}

/* r^l Y_lm for the real harmonics, without their factor sqrt((2l + 1) / 4 pi). */
__device__ void find_harmonics(double *harmonics, const double *v) {
    double x = v[0], y = v[1], z = v[2], square = square_of(v);
    double real = 1, imaginary = 0; /* Of (x + iy)^m, normalised. */
    for (int m = 0; m <= L_MAX; m++) {
        double lower = 0, legendre = 1;
        for (int l = m; l <= L_MAX; l++) {
            harmonics[l * l + l + m] = legendre * real;
            if (m > 0) harmonics[l * l + l - m] = legendre * imaginary;
            double scale = 1 / sqrt(1.0 * (l + 1 + m) * (l + 1 - m));
            double higher =
                (2 * l + 1) * scale * z * legendre - sqrt(1.0 * (l * l - m * m)) * scale * square * lower;
            lower = legendre;
            legendre = higher;
        }
        double growth = m == 0 ? 1.0 : sqrt((2 * m + 1.0) / (2 * m + 2)), turned = x * real - y * imaginary;
        imaginary = growth * (x * imaginary + y * real);
        real = growth * turned;
    }
}

/* An atom at the distance r overlaps an orbital by height * exp(-decay * r^2) * harmonic. */
__global__ void soap_overlaps(double *overlaps, const double *settings) {
    int shell = blockIdx.x * blockDim.x + threadIdx.x;
    int l = shell / N_MAX;
    double eta = 0.5 / (settings[1] * settings[1]), alpha = settings[2 + shell], sum = alpha + eta;
    overlaps[2 * shell] = M_PI / 2 * sqrt((2 * l + 1) / (sum * sum * sum)) * exp(l * log(eta / sum));
    overlaps[2 * shell + 1] = alpha * eta / sum;
}

/* The sums [group][block][order][k] of a group's overlaps with the orbitals, without their heights. Summing
 * before the orbitals are made orthonormal spares each pair a product with those matrices. */
__global__ void soap_density(double *density, const double *vectors, const double *overlaps,
                             const int *groups, const int *sorted, const int *own_kinds, int species) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    int group = thread / BLOCKS, block = thread % BLOCKS;
    double sums[ORDERS][BLOCK] = {0}, decays[DEGREES][BLOCK];
    for (int l = 0; l <= L_MAX; l++)
        for (int k = 0; k < BLOCK; k++) decays[l][k] = overlaps[2 * (l * N_MAX + orbital_of(block, k)) + 1];
    if (own_kinds[group / species] == group % species) /* The centre itself. */
        for (int k = 0; k < BLOCK; k++) sums[0][k] = 1;
    for (int place = groups[group]; place < groups[group + 1]; place++) {
        double v[3], harmonics[ORDERS];
        copy(v, vectors + 3 * sorted[place], 3);
        double square = square_of(v);
        find_harmonics(harmonics, v);
        for (int l = 0; l <= L_MAX; l++)
            for (int k = 0; k < BLOCK; k++) {
                double fall = exp(-decays[l][k] * square);
                for (int order = l * l; order < (l + 1) * (l + 1); order++)
                    sums[order][k] += fall * harmonics[order];
            }
    }
    for (int l = 0; l <= L_MAX; l++)
        for (int order = l * l; order < (l + 1) * (l + 1); order++)
            for (int k = 0; k < BLOCK; k++) density[(thread * ORDERS + order) * BLOCK + k] = sums[order][k];
}

/* The matrix of degree l, from orbitals of unit height to orthonormal functions. */
__device__ void find_matrix(double *matrix, const double *overlaps, const double *settings, int l) {
    for (int k = 0; k < N_MAX; k++) {
        double height = overlaps[2 * (l * N_MAX + k)];
        for (int n = 0; n < N_MAX; n++)
            matrix[n * N_MAX + k] = height * settings[2 + SHELLS + (l * N_MAX + n) * N_MAX + k];
    }
}

__device__ double dot(const double *u, const double *v) {
    double sum = 0;
    for (int k = 0; k < N_MAX; k++) sum += u[k] * v[k];
    return sum;
}

/* The expansion [centre][order][channel] of the density, with a thread for each group and degree. */
__global__ void soap_expansion(double *expansion, const double *density, const double *overlaps,
                               const double *settings, int species, int breadth) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x, group = thread / DEGREES, l = thread % DEGREES;
    double *out = expansion + group / species * ORDERS * breadth + group % species * N_MAX;
    double matrix[N_MAX * N_MAX], values[N_MAX];
    find_matrix(matrix, overlaps, settings, l);
    for (int order = l * l; order < (l + 1) * (l + 1); order++) {
        for (int k = 0; k < N_MAX; k++)
            values[k] = density[((group * BLOCKS + k / BLOCK) * ORDERS + order) * BLOCK + k % BLOCK];
        for (int n = 0; n < N_MAX; n++) atomicAdd(&out[order * breadth + n], dot(matrix + n * N_MAX, values));
    }
}

__device__ double normalisation(int l) { return M_PI * sqrt(8.0 / (2 * l + 1)); }

/* The products [centre][couple][l][channel][channel] of each couple of tiles (0, 0), (0, 1), (1, 1), (0, 2)
 * and so on. soap.c finds the features among them. */
__global__ void soap_values(double *values, const double *expansion, int breadth) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x, tiles = breadth / TILE,
        couples = tiles * (tiles + 1) / 2;
    int l = thread % DEGREES, couple = thread / DEGREES % couples;
    int second = (int)(sqrt(2 * couple + 0.5) - 0.5), first = couple - second * (second + 1) / 2;
    const double *own = expansion + thread / DEGREES / couples * ORDERS * breadth;
    double sums[TILE][TILE] = {0};
    for (int order = l * l; order < (l + 1) * (l + 1); order++) {
        double u[TILE], v[TILE];
        copy(u, own + order * breadth + first * TILE, TILE);
        copy(v, own + order * breadth + second * TILE, TILE);
        for (int j = 0; j < TILE; j++)
            for (int k = 0; k < TILE; k++) sums[j][k] += u[j] * v[k];
    }
    for (int j = 0; j < TILE; j++)
        for (int k = 0; k < TILE; k++) values[(thread * TILE + j) * TILE + k] = normalisation(l) * sums[j][k];
}

__global__ void soap_harmonics(double *harmonics, const double *vectors) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    find_harmonics(harmonics + p * ORDERS, vectors + 3 * p);
}

/* The radial part of a pair's overlap with each orthonormal function, with a thread for each pair and degree.
 */
__global__ void soap_radial(double *radial, const double *vectors, const double *overlaps,
                            const double *settings) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    int l = thread % DEGREES;
    double matrix[N_MAX * N_MAX], values[N_MAX], square = square_of(vectors + 3 * (thread / DEGREES));
    find_matrix(matrix, overlaps, settings, l);
    for (int k = 0; k < N_MAX; k++) values[k] = exp(-overlaps[2 * (l * N_MAX + k) + 1] * square);
    for (int n = 0; n < N_MAX; n++) radial[thread * N_MAX + n] = dot(matrix + n * N_MAX, values);
}

/* The feature that couples function n of species a with function k of species b, for (a, n) <= (b, k). */
__device__ int feature(int a, int n, int b, int k, int l, int species) {
    int square = N_MAX * N_MAX, triangle = N_MAX * (N_MAX + 1) / 2;
    int before = DEGREES * (a * triangle + a * (2 * species - a - 1) / 2 * square);
    if (a == b) return before + l * triangle + n * (2 * N_MAX - n - 1) / 2 + k;
    return before + DEGREES * (triangle + (b - a - 1) * square) + l * square + n * N_MAX + k;
}

/* The terms that are linear in one pair, with the expansion taken as constant. A thread for each pair,
 * species and shell. */
__global__ void soap_shares(double *shares, const double *harmonics, const double *radial,
                            const double *expansion, const int *centers, const int *kinds, int features,
                            int species, int breadth) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    int k = thread % N_MAX, l = thread / N_MAX % DEGREES, b = thread / SHELLS % species,
        p = thread / SHELLS / species;
    int a = kinds[p];
    const double *column = expansion + centers[p] * ORDERS * breadth + b * N_MAX + k;
    double sum = 0;
    for (int order = l * l; order < (l + 1) * (l + 1); order++)
        sum += harmonics[p * ORDERS + order] * column[order * breadth];
    for (int n = 0; n < N_MAX; n++) {
        int ours = a * N_MAX + n, theirs = b * N_MAX + k;
        int place = ours <= theirs ? feature(a, n, b, k, l, species) : feature(b, k, a, n, l, species);
        double term = normalisation(l) * sum * radial[p * SHELLS + l * N_MAX + n];
        atomicAdd(&shares[p * features + place], ours == theirs ? 2 * term : term);
    }
}
