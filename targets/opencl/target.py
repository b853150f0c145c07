"""The OpenCL target."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from targets.target import Compiled, describe
from te.dtypes import Array
from te.encoding import encode
from te.errors import DeviceError
from te.index import Index
from te.interface import Interface

if TYPE_CHECKING:
    from codegen.source import Source
    from targets.kernel import Kernel


class OpenCL:
    """An OpenCL device to build for. `target="opencl"` is the same as `target=OpenCL()`.

    `device` is part of a device's name, its index in `opencl_devices()`, or a PyOpenCL device,
    context or queue. Without one, PYOPENCL_CTX decides, or else the first GPU or the first device.
    `family` forces the "cpu" or the "gpu" default schedules.
    """

    def __init__(self, device: Any = None, *, family: str | None = None):
        from targets.opencl import devices  # PyOpenCL takes as long to import as NumPy

        self.queue = devices.find_queue(device)
        self.machine = devices.describe(self.queue.device, family)
        self.identity = devices.label(self.queue.device)

    def __repr__(self) -> str:
        return f"OpenCL({self.identity!r})"

    def prepare(self) -> None:
        pass

    def precompile(self, unit: str) -> None:
        pass

    def compile(self, source: Source) -> Compiled:
        """The driver compiles when a program is loaded, and has a cache of its own for that."""
        groups = self.machine.groups
        assert groups is not None
        if source.uses_float64 and not groups.has_float64:
            hint = "" if groups.is_gpu else "; long sums use it too, unless family='gpu'"
            raise DeviceError(
                f"{self.identity} has no float64 (cl_khr_fp64), but these tensors or formulas use "
                f"it; declare them as float32, and convert indices with .astype('float32'){hint}"
            )

        def encoded(indices: Sequence[Index]) -> list[Any]:
            return [encode(index, source.sizes.index) for index in indices]

        launches = [
            launch._asdict() | {"groups": encoded(launch.groups), "when": encoded(launch.when)}
            for launch in source.launches
        ]
        return describe(source) | {
            "launches": launches,
            "offsets": encoded(source.offsets),
            "workspace": encoded(source.workspace),
        }

    def is_intact(self, compiled: Compiled) -> bool:
        return True

    def load(self, signature: Interface, compiled: Compiled, constants: Sequence[Array]) -> Kernel:
        from targets.opencl.kernel import DeviceKernel

        return DeviceKernel(signature, compiled, constants, self.queue)


def opencl_devices() -> list[str]:
    """The name of every OpenCL device, by index."""
    from targets.opencl import devices

    return [devices.label(device) for device in devices.all_devices()]
