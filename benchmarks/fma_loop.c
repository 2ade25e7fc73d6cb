/* Nothing but float32 multiply-adds, in the widest vectors that the target has. */

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));

int lanes(void) { return LANES; }

int flops_per_step(void) { return 2 * LANES * CHAINS; }

/* The chains are independent, and enough to hide the latency while they stay in registers. */
float run(long steps, float factor) {
    vector sums[CHAINS], x, total = {0};
    for (int lane = 0; lane < LANES; lane++) x[lane] = factor / (lane + 2);
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = x + (float)chain;

    for (long step = 0; step < steps; step++) {
#pragma GCC unroll 32
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * x + x;
    }

    float result = 0;
    for (int chain = 0; chain < CHAINS; chain++) total += sums[chain];
    for (int lane = 0; lane < LANES; lane++) result += total[lane];
    return result;
}
