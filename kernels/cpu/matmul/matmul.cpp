// C = A B for row-major A (M x K), B (K x N) and C (M x N).
#include <algorithm>
#include <cstddef>

void matmul(const float* __restrict A, const float* __restrict B, float* __restrict C,
            std::size_t M, std::size_t N, std::size_t K) {
    for (std::size_t i = 0; i < M; ++i) {
        float* row = C + i * N;
        // With j innermost, B and C are read along their rows and the loop vectorises.
        std::fill_n(row, N, 0.0f);
        for (std::size_t k = 0; k < K; ++k) {
            const float a = A[i * K + k];
            for (std::size_t j = 0; j < N; ++j) row[j] += a * B[k * N + j];
        }
    }
}
