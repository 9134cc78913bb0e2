#include <stddef.h>
#include <stdint.h>

/* Adds to counts[v] the number of bytes equal to v, so that a stream can be counted piece by piece. */
void histogram(const uint8_t *restrict bytes, uint32_t *restrict counts, size_t N) {
    for (size_t i = 0; i < N; ++i) counts[bytes[i]] += 1;
}
