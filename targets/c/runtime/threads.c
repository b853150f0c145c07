/* The default parallel_for: a pool of threads that spin briefly between loops, then sleep.
 *
 * Each thread starts on its own share of a loop, so it meets the same data in every call, and then
 * helps with the others'. A caller never waits for a thread that has not joined, so a sleeping or
 * descheduled one costs nothing. While one caller has the pool, others run their loops alone. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#define MAX_THREADS 1024
#define SPIN_NANOSECONDS 500000
#define CLOSED 1u /* in `state`: no thread may join; the rest counts those that have, in twos */

typedef void (*tc_task)(const void *closure, int64_t begin, int64_t end, int thread);

static struct {
    /* What a thread needs to start is in one cache line. */
    _Alignas(64) atomic_uint generation;
    tc_task task;
    const void *closure;
    uint64_t float_mode;
    int threads;
    _Alignas(64) atomic_uint state;
    _Alignas(64) atomic_int busy, sleepers;
    int started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} pool = {.state = CLOSED, .threads = 1, .started = 1, .lock = PTHREAD_MUTEX_INITIALIZER,
          .wake = PTHREAD_COND_INITIALIZER};

/* Apart from the pool, since what starts as zeros takes no room in a program's file. */
static struct share {
    _Alignas(64) _Atomic int64_t next;
    int64_t stop;
} shares[MAX_THREADS];

static void relax(unsigned spins) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (spins % 1024 == 0) sched_yield(); /* in case the thread that we wait for needs this core */
}

/* Rounding and denormals are set for each thread. Workers follow the caller, or else the result
 * would depend on which thread took which part. */
#if defined(__x86_64__)
static uint64_t float_mode(void) { return __builtin_ia32_stmxcsr() & ~0x3Fu; /* without flags */ }
static void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
#endif

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void work(int thread) {
    for (int turn = 0; turn < pool.threads; turn++) {
        struct share *share = &shares[(thread + turn) % pool.threads];
        int64_t begin = atomic_load_explicit(&share->next, memory_order_relaxed);
        while (begin < share->stop) {
            /* Pieces shrink towards the end, so the threads finish together. */
            const int64_t end = begin + (share->stop - begin + 3) / 4;
            if (atomic_compare_exchange_weak(&share->next, &begin, end)) {
                pool.task(pool.closure, begin, end, thread);
                begin = end;
            }
        }
    }
}

static unsigned await_loop(unsigned seen) {
    const int64_t deadline = now() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; atomic_load(&pool.generation) == seen; spins++) {
        relax(spins);
        if (spins % 256 == 0 && now() > deadline) {
            pthread_mutex_lock(&pool.lock);
            pool.sleepers++;
            while (atomic_load(&pool.generation) == seen) pthread_cond_wait(&pool.wake, &pool.lock);
            pool.sleepers--;
            pthread_mutex_unlock(&pool.lock);
        }
    }
    return atomic_load(&pool.generation);
}

static void *serve(void *thread) {
    for (unsigned seen = 0;;) {
        seen = await_loop(seen);
        if (!(atomic_fetch_add(&pool.state, 2) & CLOSED)) {
            if (float_mode() != pool.float_mode) set_float_mode(pool.float_mode);
            work((int)(intptr_t)thread);
        }
        atomic_fetch_sub(&pool.state, 2);
    }
    return 0;
}

/* If a thread cannot be made, the others do its share. */
static void start_threads(void) {
    sigset_t all, before; /* signals are for the program's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool.started < pool.threads; pool.started++) {
        pthread_t handle;
        if (!pthread_create(&handle, 0, serve, (void *)(intptr_t)pool.started)) pthread_detach(handle);
    }
    pthread_sigmask(SIG_SETMASK, &before, 0);
}

/* A forked child has none of the threads, so it starts its own. */
static void forget_threads(void) {
    pool.started = 1;
    pool.busy = pool.sleepers = 0;
    pool.state = CLOSED;
    pthread_mutex_init(&pool.lock, 0);
    pthread_cond_init(&pool.wake, 0);
}

/* Call once, before any loop. */
void tc_set_threads(int threads) {
    pool.threads = threads < MAX_THREADS ? threads : MAX_THREADS;
    pthread_atfork(0, 0, forget_threads);
}

void tc_parallel_for(tc_task task, const void *closure, int64_t start, int64_t stop) {
    const int64_t count = stop - start;
    if (count < 2 || pool.threads == 1 || atomic_exchange(&pool.busy, 1)) {
        task(closure, start, stop, 0);
        return;
    }
    if (pool.started < pool.threads) start_threads();
    pool.task = task;
    pool.closure = closure;
    pool.float_mode = float_mode();
    for (int thread = 0; thread < pool.threads; thread++) {
        atomic_store_explicit(&shares[thread].next, start, memory_order_relaxed);
        start += count / pool.threads + (thread < count % pool.threads);
        shares[thread].stop = start;
    }
    atomic_fetch_and(&pool.state, ~CLOSED);
    atomic_fetch_add(&pool.generation, 1);
    if (atomic_load(&pool.sleepers)) {
        pthread_mutex_lock(&pool.lock);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.lock);
    }
    work(0);
    atomic_fetch_or(&pool.state, CLOSED);
    for (unsigned spins = 1; atomic_load(&pool.state) != CLOSED; spins++) relax(spins);
    atomic_store_explicit(&pool.busy, 0, memory_order_release);
}
