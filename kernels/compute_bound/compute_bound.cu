// A chain of 1,000 multiply-adds for every eight bytes moved: a geometric series.
__global__ void series(const float *a, float *b, int N) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    float term = a[i], sum = 0;
#pragma unroll 200
    for (int step = 0; step < 1000; step++) sum = sum * 0.99f + term;
    b[i] = sum;
}

extern "C" void solve(const float *a, float *b, int N) { series<<<(N + 255) / 256, 256>>>(a, b, N); }
