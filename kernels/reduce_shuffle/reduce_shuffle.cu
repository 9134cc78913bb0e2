// Sums an array: 16-byte loads in a grid-stride loop, warp shuffles, then one atomic add per block.
#include <cuda_runtime.h>

#include <algorithm>

constexpr int WARP = 32;
constexpr int BLOCK = 256;
constexpr int MAX_BLOCKS = 1024;

// Lane 0 gets the sum.
__device__ float warp_sum(float value) {
    for (int offset = WARP / 2; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
    return value;
}

// x must be aligned to 16 bytes, as cudaMalloc's pointers are.
__global__ void reduce_shuffle(const float* __restrict__ x, float* total, int n) {
    __shared__ float partial[BLOCK / WARP];

    const int first = blockIdx.x * BLOCK + threadIdx.x;
    float sum = 0.0f;
    for (int i = first; i < n / 4; i += gridDim.x * BLOCK) {
        const float4 v = reinterpret_cast<const float4*>(x)[i];
        sum += (v.x + v.y) + (v.z + v.w);
    }
    if (first < n % 4) sum += x[n - 1 - first];

    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    sum = warp_sum(sum);
    if (lane == 0) partial[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = warp_sum(lane < BLOCK / WARP ? partial[lane] : 0.0f);
        if (lane == 0) atomicAdd(total, sum);
    }
}

extern "C" void solve(const float* x, float* total, int N) {
    const int blocks = std::min((N + 4 * BLOCK - 1) / (4 * BLOCK), MAX_BLOCKS);
    cudaMemsetAsync(total, 0, sizeof(float));
    reduce_shuffle<<<blocks, BLOCK>>>(x, total, N);
}
