"""The pool of threads, from C and under ThreadSanitizer."""

import subprocess
from pathlib import Path

import pytest

from targets import c

DRIVER = """
#include <fenv.h>
#include <stdlib.h>

static void add(const void *closure, int64_t begin, int64_t end, int thread) {
    int *counts = *(int *const *)closure;
    if (thread < 0 || thread >= 4) abort();
    volatile float tiny = 1e-30f;
    const int rounds_up = 1 + tiny > 1;
    for (int64_t i = begin; i < end; i++) counts[i] += 1 + rounds_up;
}

static void *caller(void *rounds_up) {
    if (rounds_up) fesetround(FE_UPWARD); /* which the workers must follow */
    for (int round = 0; round < 2000; round++) {
        int counts[200] = {0}, *closure = counts;
        const int start = round % 7, stop = round % 200;
        tc_parallel_for(add, &closure, start, stop);
        for (int i = 0; i < 200; i++)
            if (counts[i] != (start <= i && i < stop) * (1 + !!rounds_up)) abort();
        if (round % 100 == 0) nanosleep(&(struct timespec){0, 2000000}, 0); /* workers sleep */
    }
    return 0;
}

int main(void) {
    pthread_t callers[3];
    tc_set_threads(4);
    for (int i = 0; i < 3; i++) pthread_create(&callers[i], 0, caller, i ? callers : 0);
    for (int i = 0; i < 3; i++) pthread_join(callers[i], 0);
    return 0;
}
"""


@pytest.mark.system_tools
def test_concurrent_loops_run_each_iteration_once_and_without_races(tmp_path):
    pool = (Path(c.__file__).parent / "runtime" / "threads.c").read_text()
    (tmp_path / "main.c").write_text(pool + DRIVER)
    flags = ["-std=c11", "-O1", "-Wall", "-Wextra", "-Werror", "-fsanitize=thread", "-pthread"]
    subprocess.run(["gcc", *flags, "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "main"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
