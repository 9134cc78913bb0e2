// Softmax of each row of a row-major M x N matrix. A block takes a row, of any length.
#include <cuda_runtime.h>

#include <cmath>

constexpr int WARP = 32;
constexpr int BLOCK = 256;

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

// Every thread gets the result. Each Op has a `partial` of its own, so one barrier is enough.
template <typename Op>
__device__ float block_reduce(float value, Op op) {
    __shared__ float partial[BLOCK / WARP];

    for (int mask = WARP / 2; mask > 0; mask /= 2) value = op(value, __shfl_xor_sync(0xffffffff, value, mask));
    if (threadIdx.x % WARP == 0) partial[threadIdx.x / WARP] = value;
    __syncthreads();
    value = partial[0];
    for (int warp = 1; warp < BLOCK / WARP; ++warp) value = op(value, partial[warp]);
    return value;
}

__global__ void softmax(const float* __restrict__ x, float* __restrict__ y, int n) {
    x += size_t(blockIdx.x) * n;
    y += size_t(blockIdx.x) * n;

    // Subtracting the row's largest value keeps expf from overflowing.
    float largest = -INFINITY;
    for (int i = threadIdx.x; i < n; i += BLOCK) largest = fmaxf(largest, x[i]);
    largest = block_reduce(largest, Max{});

    float sum = 0.0f;
    for (int i = threadIdx.x; i < n; i += BLOCK) sum += expf(x[i] - largest);
    const float scale = 1.0f / block_reduce(sum, Sum{});

    for (int i = threadIdx.x; i < n; i += BLOCK) y[i] = expf(x[i] - largest) * scale;
}

extern "C" void solve(const float* x, float* y, int M, int N) {
    softmax<<<M, BLOCK>>>(x, y, N);
}
