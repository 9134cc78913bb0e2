// B = A transposed, for row-major A (M x N). A tile in shared memory keeps both the reads and the writes coalesced.
constexpr int TILE = 32;
constexpr int ROWS = 8;  // The block is TILE x ROWS threads: see kernel.toml.

__global__ void transpose(const float* __restrict__ A, float* __restrict__ B, int M, int N) {
    __shared__ float tile[TILE][TILE + 1];  // The extra column spreads a column over all the banks.

    const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    const int x = threadIdx.x;

#pragma unroll
    for (int step = 0; step < TILE; step += ROWS) {
        const int y = threadIdx.y + step;
        if (top + y < M && left + x < N) tile[y][x] = A[size_t(top + y) * N + left + x];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < TILE; step += ROWS) {
        const int y = threadIdx.y + step;
        if (left + y < N && top + x < M) B[size_t(left + y) * M + top + x] = tile[x][y];
    }
}
