#include <cuda_runtime.h>

constexpr int BLOCK = 256;

// One thread per element.
__global__ void vector_add(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int n) {
    const int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

extern "C" void solve(const float* A, const float* B, float* C, int N) {
    vector_add<<<(N + BLOCK - 1) / BLOCK, BLOCK>>>(A, B, C, N);
}
