// Sums an array: a tree in shared memory within each block, then one atomic add per block.
#include <cuda_runtime.h>

constexpr int BLOCK = 256;
constexpr int PER_BLOCK = 2 * BLOCK;

__global__ void reduce_shared(const float* __restrict__ x, float* total, int n) {
    __shared__ float partial[BLOCK];

    // Adding two elements while loading spares a level of the tree.
    const int t = threadIdx.x;
    const int i = blockIdx.x * PER_BLOCK + t;
    partial[t] = (i < n ? x[i] : 0.0f) + (i + BLOCK < n ? x[i + BLOCK] : 0.0f);
    __syncthreads();

    for (int stride = BLOCK / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, partial[0]);
}

extern "C" void solve(const float* x, float* total, int N) {
    cudaMemsetAsync(total, 0, sizeof(float));
    reduce_shared<<<(N + PER_BLOCK - 1) / PER_BLOCK, BLOCK>>>(x, total, N);
}
