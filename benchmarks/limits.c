/* What the machine can do at best, written by hand so that it owes nothing to our schedules.
 * Each function is a task for the runtime's parallel_for. */
#include <stdint.h>

typedef float vector __attribute__((vector_size(VECTOR_BYTES), aligned(4)));

#define TWELVE(each) \
    each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8) each(9) each(10) each(11)
#define START(n) vector sum##n = zero + n;
#define STEP(n) sum##n = sum##n * half + half;
#define FINISH(n) zero += sum##n;

static volatile float unknown = 0.5f;

/* Twelve independent multiply-adds in each of `*steps` steps of a piece. */
void multiply_add(const int64_t *steps, int64_t begin, int64_t end, int thread) {
    vector zero = {0};
    const vector half = zero + unknown;
    TWELVE(START)
    for (int64_t left = (end - begin) * *steps; left > 0; left--) { TWELVE(STEP) }
    TWELVE(FINISH)
    if (zero[0] < 0) unknown = 0;
}

typedef struct {
    const vector *from;
    vector *to;
    int64_t reads, writes; /* pairs of vectors, in each piece */
} Stream;

/* Copies what it can, and only reads or only writes the rest. */
void stream(const Stream *s, int64_t begin, int64_t end, int thread) {
    const int64_t reads = 2 * s->reads, writes = 2 * s->writes;
    vector even = {0}, odd = {0};
    for (int64_t piece = begin; piece < end; piece++) {
        const vector *from = s->from + piece * reads;
        vector *to = s->to + piece * writes;
        int64_t at = 0;
        for (; at < reads && at < writes; at += 2) to[at] = -from[at], to[at + 1] = -from[at + 1];
        for (; at + 2 < reads; at += 4) even += from[at] + from[at + 2], odd += from[at + 1] + from[at + 3];
        for (; at < writes; at += 2) to[at] = even, to[at + 1] = odd;
    }
    if ((even + odd)[0] < 0) unknown = 0;
}
