"""The tests get a cache folder of their own, and Hypothesis the same examples on every run."""

import gc
import os
import re
import tempfile

import pyopencl as cl
import pytest
from hypothesis import HealthCheck, settings

import tensorc
from targets.opencl.devices import all_devices
from tests.extent import IS_WHOLE

settings.register_profile(
    "tensorc",
    derandomize=not IS_WHOLE,
    deadline=None,
    database=None,
    max_examples=5000 if IS_WHOLE else 100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("tensorc")


def pytest_configure(config: pytest.Config) -> None:
    # The workers of pytest-xdist start later, and so inherit the folder.
    if not os.environ.get("TENSORC_CACHE_DIR"):
        folder = tempfile.TemporaryDirectory(prefix="tensorc-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["TENSORC_CACHE_DIR"] = folder.name
    os.environ.setdefault("POCL_CACHE_DIR", os.path.join(os.environ["TENSORC_CACHE_DIR"], "pocl"))
    # The workers have a core each, which NumPy's spinning threads would take from each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)
    # Hypothesis cannot see what refers to its generator among the objects that are frozen below.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")
    if not IS_WHOLE:
        choose_the_newest_pocl()


def choose_the_newest_pocl() -> None:
    """Where PoCL is all that there is. Debian's 3.1 compiles up to six times as long as 7.2."""
    drivers = [device.platform for device in all_devices()]
    if drivers and all(driver.name == "Portable Computing Language" for driver in drivers):
        versions = [[*map(int, re.findall(r"\d+", driver.version))] for driver in drivers]
        newest = drivers[versions.index(max(versions))]
        os.environ.setdefault("PYOPENCL_CTX", str(cl.get_platforms().index(newest)))


def pytest_collection_finish() -> None:
    """Scanning the collected tests for garbage, again and again, took a tenth of a run."""
    gc.freeze()


@pytest.fixture(params=["c", "opencl-cpu", "opencl-gpu"])
def target(request: pytest.FixtureRequest) -> str | tensorc.OpenCL:
    """C, and the default OpenCL device with each family of default schedules."""
    name, _, family = request.param.partition("-")
    return tensorc.OpenCL(family=family) if family else name
