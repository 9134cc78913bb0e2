// C = A B for row-major A (M x K), B (K x N) and C (M x N).
#include <cuda_runtime.h>

constexpr int TILE = 32;

__global__ void __launch_bounds__(TILE * TILE)
matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];

    const int r = threadIdx.y, s = threadIdx.x;
    const int row = blockIdx.y * TILE + r;
    const int col = blockIdx.x * TILE + s;

    float sum = 0.0f;
    for (int start = 0; start < k; start += TILE) {
        // Zeros beyond the edges let every thread reach both barriers.
        a_tile[r][s] = row < m && start + s < k ? a[size_t(row) * k + start + s] : 0.0f;
        b_tile[r][s] = start + r < k && col < n ? b[size_t(start + r) * n + col] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE; ++i) sum += a_tile[r][i] * b_tile[i][s];
        __syncthreads();
    }
    if (row < m && col < n) c[size_t(row) * n + col] = sum;
}

extern "C" void solve(const float* A, const float* B, float* C, int M, int N, int K) {
    const dim3 grid((N + TILE - 1) / TILE, (M + TILE - 1) / TILE);
    matmul<<<grid, dim3(TILE, TILE)>>>(A, B, C, M, N, K);
}
