// An application with no entry that could be called: it makes its own data, and launches the kernel itself.
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void silu(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] / (1 + expf(-x[i]));
}

int main(int count, char **words) {
    int n = count > 1 ? atoi(words[1]) : 1000;
    std::vector<float> host(n);
    for (int i = 0; i < n; i++) host[i] = i % 17 - 8.5f;
    float *x, *y;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    cudaMemcpy(x, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    for (int step = 0; step < 20; step++) silu<<<(n + 255) / 256, 256>>>(x, y, n);
    if (cudaMemcpy(host.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost)) return 1;
    printf("%g\n", host[0]);
}
