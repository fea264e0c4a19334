/* Kernels for bench/kernel_costs.py. gradyn's own parser takes the first five, and the others need clang. */
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void stencil(float *y, const float *x, int n) {
    int i = THREAD;
    if (i > 0 && i + 1 < n) y[i] = x[i] + 0.1f * x[i] * (x[i - 1] - 2 * x[i] + x[i + 1]);
}

__global__ void product(float *y, const float *x, const float *w, int n) {
    int i = THREAD, row = i / n, column = i % n;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += x[row * n + k] * w[column * n + k];
    y[i] = sum;
}

__global__ void gravity(float *y, const float *x, int n) {
    int i = THREAD;
    float sum = 0;
    for (int j = 0; j < n; j++) {
        float a = x[3 * j] - x[3 * i], b = x[3 * j + 1] - x[3 * i + 1], c = x[3 * j + 2] - x[3 * i + 2];
        sum += 1 / sqrtf(a * a + b * b + c * c + 0.01f);
    }
    y[i] = sum;
}

__global__ void normalize(float *y, const float *x, int n) {
    int i = THREAD;
    float square = 0;
    for (int k = 0; k < n; k++) square += x[i * n + k] * x[i * n + k];
    float scale = 1 / sqrtf(square / n + 1e-5f);
    for (int k = 0; k < n; k++) y[i * n + k] = scale * x[i * n + k];
}

__global__ void nearby(float *y, const float *x, int n) {
    int i = THREAD;
    float sum = 0;
    for (int j = 0; j < n; j++) {
        float gap = x[j] - x[i];
        if (gap * gap < 0.01f) sum += expf(-gap * gap);
    }
    y[i] = sum;
}

__global__ void softmax(float *y, const float *x, int n) {
    int i = THREAD;
    float most = x[i * n], sum = 0;
    for (int k = 1; k < n; k++) most = fmaxf(most, x[i * n + k]);
    for (int k = 0; k < n; k++) sum += expf(x[i * n + k] - most);
    for (int k = 0; k < n; k++) y[i * n + k] = expf(x[i * n + k] - most) / sum;
}

__global__ void pendulum(float *y, const float *x, int n) {
    int i = THREAD;
    float angle = x[i], speed = 0;
    for (int k = 0; k < n; k++) angle += 0.01f * (speed -= 0.01f * sinf(angle));
    y[i] = angle;
}
