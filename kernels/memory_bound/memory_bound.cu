// One multiply-add for every eight bytes moved. Four values a thread keep enough loads in flight.
__global__ void scale_and_shift(const float *a, float *b, int N) {
    int first = blockIdx.x * 1024 + threadIdx.x;
    float values[4];
    for (int k = 0; k < 4; k++) values[k] = first + 256 * k < N ? a[first + 256 * k] : 0;
    for (int k = 0; k < 4; k++)
        if (first + 256 * k < N) b[first + 256 * k] = values[k] * 1.1f + 0.1f;
}

extern "C" void solve(const float *a, float *b, int N) { scale_and_shift<<<(N + 1023) / 1024, 256>>>(a, b, N); }
