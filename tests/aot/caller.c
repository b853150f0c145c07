/* Calls the library of `checked_functions` as users do, rightly and wrongly. It is C and C++. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib.h"

#define EXPECT(condition) do { if (!(condition)) { printf("line %d: %s\n", __LINE__, #condition); exit(1); } } while (0)
#define SAYS(status, words) EXPECT(strstr(lib_status_text(status), words))

enum { N = 700, DEPTH = 64, WIDTH = 160, M = 900, THREADS = 3 };
static float x[N * DEPTH];
static int32_t ids[M];

/* Exactly as large as it must be, so that a sanitizer sees any access beyond it. */
static void *new_workspace(size_t bytes) {
    void *memory = 0;
    EXPECT(bytes % 64 == 0 && !posix_memalign(&memory, 64, bytes));
    return memory;
}

static void check_rows(const float *y) {
    for (int i = 0; i < M; i += 7)
        for (int j = 0; j < WIDTH; j++) {
            float sum = 0;
            for (int k = 0; k < DEPTH; k++) sum += x[ids[i] * DEPTH + k] * (float)((k * WIDTH + j) % 5);
            EXPECT(y[i * WIDTH + j] == (sum > 0 ? sum : 0));
        }
}

static void *call_on_the_pool(void *unused) {
    float *y = (float *)malloc(M * WIDTH * sizeof *y);
    void *workspace = new_workspace(lib_rows_workspace_size(N, M));
    for (int turn = 0; turn < 3; turn++) {
        memset(y, 0xff, M * WIDTH * sizeof *y);
        EXPECT(lib_rows(x, ids, y, N, M, workspace) == LIB_OK);
        check_rows(y);
    }
    free(y), free(workspace);
    return unused;
}

typedef struct {
    lib_task task;
    const void *closure;
    int64_t begin, end;
    int thread;
} Part;
static int own_loops;

static void *run_part(void *given) {
    const Part *part = (const Part *)given;
    part->task(part->closure, part->begin, part->end, part->thread);
    return 0;
}

static void own_parallel_for(lib_task task, const void *closure, int64_t start, int64_t stop) {
    pthread_t handles[THREADS];
    Part parts[THREADS];
    own_loops++;
    for (int i = 0; i < THREADS; i++) {
        const Part part = {task, closure, start + (stop - start) * i / THREADS, start + (stop - start) * (i + 1) / THREADS, i};
        parts[i] = part;
        EXPECT(!pthread_create(&handles[i], 0, run_part, &parts[i]));
    }
    for (int i = 0; i < THREADS; i++) pthread_join(handles[i], 0);
}

static void test_threads(void) {
    EXPECT(lib_set_threads(0) == LIB_BAD_THREADS && lib_set_threads(THREADS) == LIB_OK);
    pthread_t other;
    EXPECT(!pthread_create(&other, 0, call_on_the_pool, 0));
    call_on_the_pool(0);
    pthread_join(other, 0);
    EXPECT(lib_num_threads() == THREADS && lib_set_threads(THREADS + 1) == LIB_BAD_THREADS);

    float *y = (float *)malloc(M * WIDTH * sizeof *y);
    void *workspace = new_workspace(lib_rows_parallel_workspace_size(N, M, THREADS));
    EXPECT(lib_rows_parallel(x, ids, y, N, M, workspace, own_parallel_for, THREADS) == LIB_OK && own_loops);
    check_rows(y);
    EXPECT(lib_rows_parallel(x, ids, y, N, M, workspace, own_parallel_for, 0) == LIB_BAD_THREADS);
    EXPECT(lib_rows_parallel(x, ids, y, N, M, workspace, 0, THREADS) == LIB_BAD_POINTER);
    free(y), free(workspace);
}

static void test_arrays(void) {
    float *y = (float *)malloc(M * WIDTH * sizeof *y);
    char *workspace = (char *)new_workspace(lib_rows_workspace_size(N, M));
    EXPECT(lib_rows(0, ids, y, N, M, workspace) == LIB_BAD_POINTER);
    EXPECT(lib_rows(x, ids, y, N, M, 0) == LIB_BAD_POINTER);
    EXPECT(lib_rows(x, ids, y, N, M, workspace + 4) == LIB_BAD_POINTER);
    EXPECT(lib_rows(x, ids, x + DEPTH, N, 1, workspace) == LIB_OVERLAP);
    EXPECT(lib_rows(x, ids, (float *)workspace, N, 1, workspace) == LIB_OVERLAP);
    EXPECT(lib_rows(x, 0, 0, N, 0, workspace) == LIB_OK);
    ids[0] = ids[M - 1] = N;
    const int status = lib_rows(x, ids, y, N, M, workspace);
    EXPECT(status >= LIB_FIRST_INDEX_ERROR);
    SAYS(status, "met an index outside");
    free(y), free(workspace);
}

static void test_sizes(void) {
    float element = 0;
    int64_t extents[3];
    EXPECT(lib_third(x, &element, 3, 0) == LIB_OK && element == x[2]);
    const int status = lib_third(x, &element, 2, 0);
    EXPECT(status >= LIB_FIRST_SHAPE_ERROR && status < LIB_FIRST_INDEX_ERROR && status == lib_third_shapes(2));
    SAYS(status, "'element' reads line[2]");
    EXPECT(lib_third(x, &element, -1, 0) == LIB_BAD_SIZE && lib_third(x, &element, INT64_MAX, 0) == LIB_BAD_SIZE);
    EXPECT(lib_rows_workspace_size(INT64_MIN, 1) == 0);
    EXPECT(lib_rows_shapes(5, 9, extents) == LIB_OK && extents[0] == 9 && extents[1] == WIDTH);
    /* The cube of 2^22 is 0 in 64 bits. */
    for (int bits = 16; bits < 48; bits++) EXPECT(lib_cube(x, &element, (int64_t)1 << bits, 0) == LIB_TOO_LARGE);
    EXPECT(lib_cube_shapes(100, extents) == LIB_OK && extents[2] == 100);
    SAYS(12345, "unknown");
}

static void test_sizes_from_values(void) {
    const int8_t grid[6] = {1, 2, 3, 4, 5, 6};
    int8_t result[6] = {0};
    int64_t shape[2] = {-1, 2}, rows = 0, columns = 0;
    EXPECT(lib_reshape_sizes(shape, 2, 3, &rows, &columns) == LIB_OK && rows == 3 && columns == 2);
    void *workspace = new_workspace(lib_reshape_workspace_size(2, 3, rows, columns));
    EXPECT(lib_reshape(grid, shape, result, 2, 3, rows, columns, workspace) == LIB_OK && !memcmp(grid, result, 6));
    EXPECT(lib_reshape(grid, shape, result, 2, 3, columns, rows, workspace) == LIB_WRONG_SIZE);
    EXPECT(lib_reshape(grid, 0, result, 2, 3, rows, columns, workspace) == LIB_BAD_POINTER);
    EXPECT(lib_reshape_sizes(shape, -2, 3, &rows, &columns) == LIB_BAD_SIZE);
    shape[0] = 4;
    SAYS(lib_reshape(grid, shape, result, 2, 3, 4, 2, workspace), "do not fill");
    shape[0] = -5;
    SAYS(lib_reshape_sizes(shape, 2, 3, &rows, &columns), "do not fill");
    /* Their product is 0 in 64 bits, as is that of the grid's extents. */
    shape[0] = shape[1] = (int64_t)1 << 32;
    EXPECT(lib_reshape(0, shape, result, 0, 3, shape[0], shape[1], workspace) == LIB_TOO_LARGE);
    free(workspace);
}

int main(void) {
    for (int i = 0; i < N * DEPTH; i++) x[i] = (float)(i * 7 % 11 - 5);
    for (int i = 0; i < M; i++) ids[i] = i * 13 % N;
    EXPECT(lib_variant() != 0);
    test_threads();
    test_arrays();
    test_sizes();
    test_sizes_from_values();
    puts("passed");
    return 0;
}
