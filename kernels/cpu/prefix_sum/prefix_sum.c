#include <stddef.h>
#include <stdint.h>

/* Inclusive: sums[i] = x[0] + ... + x[i]. The sums are 64 bits wide so that they do not overflow. */
void prefix_sum(const int32_t *restrict x, int64_t *restrict sums, size_t N) {
    int64_t total = 0;
    for (size_t i = 0; i < N; ++i) sums[i] = total += x[i];
}
