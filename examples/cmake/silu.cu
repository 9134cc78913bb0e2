namespace example {

__global__ void silu_kernel(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] / (1 + expf(-x[i]));
}

template <int Block> cudaError_t silu(const float *x, float *y, int n, cudaStream_t stream) {
    silu_kernel<<<(n + Block - 1) / Block, Block, 0, stream>>>(x, y, n);
    return cudaGetLastError();
}

template cudaError_t silu<256>(const float *, float *, int, cudaStream_t);

}  // namespace example
