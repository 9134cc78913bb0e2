#include <math.h>

int silu(const float *x, float *y, int n) {
    if (n < 0) return 1;
    for (int i = 0; i < n; i++) y[i] = x[i] / (1 + expf(-x[i]));
    return 0;
}
