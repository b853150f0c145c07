"""A real Dask scheduler and its workers, on loopback."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import tensorc
from tensorc.tuning import records
from tests.tuning.support import here, lines, matmul, start_python, wait_until
from tests.tuning.test_running import workers_of

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:

        def dask(*arguments):
            process = start_python("-m", "dask", *arguments, *LOCAL, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        dask("scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        options = ("--no-nanny", "--nthreads", 1, "--local-directory", tmp_path)
        workers = [dask("worker", address, *options) for _ in range(2)]
        from distributed import Client

        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)
        yield address, workers


def has_the_lock_open(pid):
    with suppress(OSError):
        return any("/tuning-" in str(x.readlink()) for x in Path(f"/proc/{pid}/fd").iterdir())
    return False


def test_a_run_completes_though_a_worker_is_killed(cluster, tmp_path):
    (address, workers), path = cluster, tmp_path / "tuning.jsonl"
    with pytest.raises(tensorc.TuningError, match=r"no worker .* fits .*'c99'"):
        tensorc.tune(*matmul(), "c99", scheduler=address, records=path)

    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(tensorc.tune, *matmul(), trials=20, scheduler=address, records=path)
        # They take turns on this one machine, so the other one is now in the middle of its batch.
        wait_until(lambda: lines(path) or run.done())
        assert all(workers_of(worker.pid) for worker in workers)
        busy = max(workers, key=lambda worker: has_the_lock_open(worker.pid))
        busy.kill()
        result = run.result()

    assert result.trials == len(lines(path)) == 20
    assert {trial["status"] for trial in lines(path)} <= {"ok", "repeat"}
    assert records.read(path)[-1].target == here()
    assert len(lines(path, "winner")) == 1
    wait_until(lambda: not any(workers_of(worker.pid) for worker in workers))
