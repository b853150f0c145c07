"""OpenCL exports, run from C on the system's own driver."""

import numpy as np
import pytest

import tensorc
from tensorc import ops, te
from tests.aot import samples
from tests.aot.support import link, make, run
from tests.extent import long

pytestmark = pytest.mark.system_tools


@pytest.mark.parametrize(
    ("sample", "family", "compiler"),
    [
        (samples.network, "cpu", "gcc"),
        pytest.param(samples.network, "gpu", "clang", marks=long),
        pytest.param(samples.families, "cpu", "clang", marks=long),
        pytest.param(samples.families, "gpu", "gcc", marks=long),
    ],
)
def test_it_runs_from_a_c_program(tmp_path, sample, family, compiler):
    sample, target = sample(), tensorc.OpenCL(family=family)
    folder = tensorc.export(sample.inputs, sample.outputs, tmp_path / "out", target=target)
    make(folder, CC=compiler)
    needed = run("objdump", "-p", folder / "net_example").split()
    assert {x.partition(".")[0] for x in needed if ".so" in x} <= {"libOpenCL", "libc", "libm"}
    sample.check_example([folder / "net_example"], tmp_path)


def test_sessions_sizes_and_errors(tmp_path):
    table, ids = te.placeholder((te.var("n"),), name="table"), te.placeholder((2,), "int32", "ids")
    parts = [te.placeholder((1,), "int32", f"part{n}") for n in range(130)]
    functions = {
        "pick": ([table, ids], ops.take(table, ids, axis=0)),
        # More arrays than a kernel can have parameters.
        "total": (parts, te.compute((1,), lambda i: sum(x[i] for x in parts))),
    }
    folder = tensorc.export_library(
        functions, tmp_path / "out", target=tensorc.OpenCL(family="gpu")
    )
    make(folder, "libnet.a", CC="clang")
    source = f"""
        #define CL_TARGET_OPENCL_VERSION 120
        #include <CL/cl.h>
        #include "net.h"
        #define EXPECT(condition) if (!(condition)) return __LINE__
        int main(void) {{
            const float table[3] = {{10, 20, 30}};
            int32_t ids[2] = {{2, 0}}, parts[130], total;
            float y[2];
            net_session *session;
            EXPECT(net_open(&session, "no such device") == NET_NO_MACHINE && !session);
            EXPECT(net_open(&session, 0) == NET_OK);
            EXPECT(net_pick_on(table, ids, y, 3, session) == NET_OK && y[0] == 30 && y[1] == 10);
            EXPECT(net_pick_on(table, ids, y, 2, session) >= NET_FIRST_INDEX_ERROR);
            EXPECT(net_pick_on(0, ids, y, 0, session) >= NET_FIRST_SHAPE_ERROR);
            EXPECT(net_pick_on(table, ids, y, -1, session) == NET_BAD_SIZE);
            EXPECT(net_pick_on(table, ids, y, 3, 0) == NET_BAD_POINTER);
            net_close(session);

            cl_platform_id platform;
            cl_device_id device;
            EXPECT(!clGetPlatformIDs(1, &platform, 0));
            EXPECT(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0));
            cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
            EXPECT(!net_open_queue(&session, clCreateCommandQueue(context, device, 0, 0)));
            for (int i = 0; i < 130; i++) parts[i] = i;
            EXPECT(!net_total_on({", ".join(f"&parts[{n}]" for n in range(130))}, &total, session));
            EXPECT(total == 129 * 130 / 2);
            net_close(session);
            return 0;
        }}
    """
    run(link(tmp_path / "app", source, folder, compiler="g++", libraries=["-lOpenCL"]))


def test_python_loads_it(tmp_path):
    x = te.placeholder((te.var("n"),), name="x")
    kernel = tensorc.load(make(tensorc.export([x], x * 2, tmp_path, target="opencl"), "libnet.so"))
    assert kernel(np.float32([1, 2])).tolist() == [2, 4]
    assert kernel(np.float32([])).shape == (0,)
    assert "kernel " in kernel.source
