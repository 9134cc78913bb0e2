#include <stddef.h>

/* y = a x + y */
void saxpy(size_t N, float a, const float *restrict x, float *restrict y) {
    for (size_t i = 0; i < N; ++i) y[i] += a * x[i];
}
