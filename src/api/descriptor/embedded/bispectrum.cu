/* The bispectrum of SNAP (Thompson and others, J. Comput. Phys. 285, 316).
 *
 * A neighbour is a point on the 3-sphere, and so a rotation, with a Wigner matrix for each angular momentum.
 * Their weighted sums are the *density*. A *coupling* joins the density's matrices j1 and j2 into a matrix j,
 * by Clebsch-Gordan coefficients, and a feature is the inner product of that with the density's own matrix j.
 *
 * Every j here is twice an angular momentum, so its matrix has j + 1 rows and columns, of complex numbers.
 * The rows up to j / 2 are its *upper half*, and the rest mirror them. bispectrum.c makes the tables. No
 * thread is spare, so none tests its number.
 *
 * `settings` holds rcutfac, rfac0, rmin0, each species' radius, and then each one's weight. */
#ifndef TWOJMAX
#define TWOJMAX 6
#define SWITCHFLAG 1
#define BZEROFLAG 1
#define BNORMFLAG 0
#endif

/* Where matrix j begins among the whole matrices, and where its row does among one row of each. */
__device__ int first_whole(int j) { return j * (j + 1) * (2 * j + 1) / 6; }
__device__ int first_column(int j) { return j * (j + 1) / 2; }
#define WHOLE first_whole(TWOJMAX + 1)
#define COLUMNS first_column(TWOJMAX + 1)
#define ROWS (TWOJMAX / 2 + 1)

__device__ double binomial(int n, int k) {
    double product = 1;
    for (int i = 0; i < k; i++) product = product * (n - i) / (i + 1);
    return product;
}

/* Multiplies a complex polynomial in t, of this degree, by a + b t. */
__device__ void multiply(double *terms, int degree, const double *a, const double *b) {
    terms[2 * degree + 2] = terms[2 * degree + 3] = 0;
    for (int k = degree; k >= 0; k--) {
        double real = terms[2 * k], imaginary = terms[2 * k + 1];
        terms[2 * k + 2] += b[0] * real - b[1] * imaginary;
        terms[2 * k + 3] += b[0] * imaginary + b[1] * real;
        terms[2 * k] = a[0] * real - a[1] * imaginary;
        terms[2 * k + 1] = a[0] * imaginary + a[1] * real;
    }
}

/* A pair's Wigner matrices [pair][row][j][column], times its weight, with a thread for each pair and row.
 * Only their upper halves mean anything. With the rotation's Cayley-Klein parameters a and b, a row of matrix
 * j holds the coefficients of (a* t - b*)^row (a + b t)^(j - row), normalised. */
__global__ void bispectrum_wigner(double *wigner, const double *vectors, const double *settings,
                                  const int *centers, const int *kinds, const int *own_kinds, int species) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x, p = thread / ROWS, row = thread % ROWS;
    double x = vectors[3 * p], y = vectors[3 * p + 1], z = vectors[3 * p + 2],
           r = sqrt(x * x + y * y + z * z);
    double cutoff = settings[0] * (settings[3 + own_kinds[centers[p]]] + settings[3 + kinds[p]]);
    double phase = M_PI * (r - settings[2]) / (cutoff - settings[2]), angle = settings[1] * phase;
    double weight = settings[3 + species + kinds[p]];
    if (SWITCHFLAG && phase > 0) weight *= 0.5 + 0.5 * cos(phase);
    /* The published mapping goes through r / tan(angle), which cannot tell an angle from that plus pi. */
    if (angle < 0) angle -= M_PI * floor(angle / M_PI);
    double scale = sin(angle) / r, a[2] = {cos(angle), scale * z}, b[2] = {scale * y, scale * x};
    double terms[2 * TWOJMAX + 4] = {weight}, *out = wigner + 2 * thread * COLUMNS;
    for (int j = 0; j <= TWOJMAX; j++) {
        for (int k = 0; k < 2 * j + 2; k++)
            out[2 * first_column(j) + k] = 1 / sqrt(binomial(j, k / 2)) * terms[k];
        bool early = j < row;
        double growth = sqrt((j + 1.0) / max(j + 1 - row, 1)); /* Of the root of binomial(j, row). */
        double constant[2] = {early ? -b[0] : growth * a[0], early ? b[1] : growth * a[1]};
        double linear[2] = {early ? a[0] : growth * b[0], early ? -a[1] : growth * b[1]};
        multiply(terms, j, constant, linear);
    }
}

/* A thread for each centre and element of the whole matrices. The centre itself adds unit matrices. */
__global__ void bispectrum_density(double *density, const double *wigner, const int *mirrors,
                                   const int *offsets) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    const int i = thread / WHOLE, *mirror = mirrors + 4 * (thread % WHOLE);
    double real = 0, imaginary = 0;
    const double *source = wigner + 2 * mirror[0];
    for (int p = offsets[i]; p < offsets[i + 1]; p++) {
        real += source[2 * p * ROWS * COLUMNS];
        imaginary += source[2 * p * ROWS * COLUMNS + 1];
    }
    density[2 * thread] = mirror[1] * real + mirror[3];
    density[2 * thread + 1] = mirror[2] * imaginary;
}

/* A thread for each centre and element of a coupling's upper half, of which a centre has `breadth`. An
 * element that has a mirror image in the lower half counts twice. */
__global__ void bispectrum_couple(double *coupled, const double *density, const int *couplings,
                                  const int *elements, const double *coefficients, int breadth) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    const int *element = elements + 3 * (thread % breadth), *coupling = couplings + 5 * element[0];
    int j1 = coupling[0], j2 = coupling[1], j = coupling[2];
    /* The rows of the two factors add up to `row`, and their columns to `column`. */
    int row = element[1] + (j1 + j2 - j) / 2, column = element[2] + (j1 + j2 - j) / 2;
    const double *own = density + 2 * (thread / breadth) * WHOLE, *table = coefficients + coupling[3];
    const double *first = own + 2 * first_whole(j1), *second = own + 2 * first_whole(j2);
    double real = 0, imaginary = 0;
    for (int a = max(0, row - j2); a <= min(j1, row); a++) {
        double outer = table[a * j2 + row];
        for (int b = max(0, column - j2); b <= min(j1, column); b++) {
            const double *u = first + 2 * (a * (j1 + 1) + b),
                         *v = second + 2 * ((row - a) * (j2 + 1) + column - b);
            double factor = outer * table[b * j2 + column], u0 = u[0], u1 = u[1], v0 = v[0], v1 = v[1];
            real += factor * (u0 * v0 - u1 * v1);
            imaginary += factor * (u0 * v1 + u1 * v0);
        }
    }
    double count = 2 * element[1] < j ? 2 : 1;
    coupled[2 * thread] = count * real;
    coupled[2 * thread + 1] = count * imaginary;
}

/* The inner product of a matrix j, whose rows are `stride` apart, with a coupling's, over j + 1. This is the
 * same for every order of the three matrices. */
__device__ double project(const double *matrix, int stride, const double *coupled, const int *coupling) {
    int j = coupling[2];
    const double *own = coupled + 2 * coupling[4];
    double sum = 0;
    for (int row = 0; row <= j / 2; row++)
        for (int k = 0; k < 2 * j + 2; k++) sum += matrix[2 * row * stride + k] * own[2 * row * (j + 1) + k];
    return sum / (j + 1);
}

/* A thread for each centre and feature. With no neighbours, `project` gives 1. */
__global__ void bispectrum_values(double *values, const double *density, const double *coupled,
                                  const int *couplings, int features, int breadth) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    const int i = thread / features, *coupling = couplings + 5 * (thread % features), j = coupling[2];
    double value =
        project(density + 2 * (i * WHOLE + first_whole(j)), j + 1, coupled + 2 * i * breadth, coupling);
    values[thread] = (value - BZEROFLAG) * (BNORMFLAG ? 1 : j + 1);
}

/* The terms that are linear in one pair, which takes the place of each of the three matrices in turn. A
 * thread for each pair and feature. */
__global__ void bispectrum_shares(double *shares, const double *wigner, const double *coupled,
                                  const int *couplings, const int *centers, int features, int breadth) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    int p = thread / features, feature = thread % features;
    double sum = 0;
    for (int turn = 0; turn < 3; turn++) {
        const int *coupling = couplings + 5 * (turn * features + feature);
        sum += project(wigner + 2 * (p * ROWS * COLUMNS + first_column(coupling[2])), COLUMNS,
                       coupled + 2 * centers[p] * breadth, coupling);
    }
    shares[thread] = sum * (BNORMFLAG ? 1 : couplings[5 * feature + 2] + 1);
}
