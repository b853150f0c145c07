"""A kernel on an OpenCL device. Besides NumPy's arrays it takes PyOpenCL's, which stay there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from targets.arrays import as_dense
from targets.kernel import Kernel
from targets.opencl import arrays
from targets.opencl.devices import label
from targets.opencl.library import Library, Plan
from targets.opencl.queue import Buffer, Queue
from targets.profile import Profile
from targets.target import Compiled
from te.dtypes import Array
from te.errors import ArgumentError, BoundsError
from te.interface import Interface


class DeviceKernel(Kernel):
    """`queue` is the PyOpenCL queue that it runs on."""

    _library: Library

    def __init__(
        self,
        signature: Interface,
        compiled: Compiled,
        constants: Sequence[Array],
        queue: cl.CommandQueue,
    ):
        library = Library(compiled, Queue(queue), constants)
        super().__init__(signature, library, compiled)
        self.queue = queue
        self._twins: dict[cl.Context, DeviceKernel] = {}  # the same kernel in other contexts
        self._last_resident: Plan | None = None

    def profile(self, *values: Any, runs: int | None = None) -> Profile:
        on_host = (x.get() if isinstance(x, DeviceArray) else x for x in values)
        return super().profile(*on_host, runs=runs)

    def parts(self) -> tuple[Compiled, list[Array]]:
        """The program, and the bytes of its constants."""
        with self._library.queue:
            return self._compiled, self._library.download_constants()

    def _call_checked(self, values: Sequence[Any], out: Any) -> Any:
        if repeated := self._call_as_before(values, out):
            return self._returned(repeated, out)
        targets = list(out) if isinstance(out, tuple | list) else [] if out is None else [out]
        resident = [x for x in (*values, *targets) if isinstance(x, DeviceArray)]
        if not resident:
            return super()._call_checked(values, out)
        context = resident[0].context
        if context is None or any(array.context != context for array in resident):
            raise ArgumentError("the PyOpenCL arrays of one call must all be in the same context")
        if context != self._library.queue.context:
            return self._twin(context)._call_checked(values, out)

        inputs = self._signature.arrays(arrays.stand_in(values))
        for position in self._signature.size_operands:  # the host needs their values
            if isinstance(values[position], DeviceArray):
                inputs[position] = self._downloaded(values[position])
        plan = self._plan(inputs)
        outputs = self._as_outputs(arrays.stand_in(out), plan)
        queue = self._library.queue
        with queue, arrays.in_turn(queue, resident):
            buffers = self._input_buffers(_resident_or_checked(values, inputs))
            results: list[DeviceArray] = []
            for position, (_, shape, dtype) in enumerate(plan.outputs):
                is_direct = targets and arrays.can_write_directly(targets[position], buffers)
                result = targets[position] if is_direct else arrays.empty(queue, shape, dtype)
                results.append(result)
                buffers.append(arrays.buffer_of(result))
            assert isinstance(plan.call, Plan)
            self._launch(plan.call, buffers)
            for target, result in zip(
                _resident_or_checked(targets, outputs), results, strict=False
            ):
                if result is not target:
                    arrays.assign(queue, target, result)
            if out is None:
                resident += results
        if not self._signature.size_operands:
            self._last_resident = plan.call
        return self._returned(results, out)

    def _call_as_before(self, values: Sequence[Any], out: Any) -> Sequence[DeviceArray]:
        """The results, if these are dense device arrays shaped as in the last call with any."""
        plan, queue = self._last_resident, self._library.queue
        if plan is None or len(values) != plan.inputs or not values:
            return ()
        if out is None:
            results, forms = [], plan.forms[: plan.inputs]
        elif self._is_single or type(out) is tuple:
            results, forms = [out] if self._is_single else [*out], plan.forms
        else:
            return ()
        with queue:
            if not arrays.fit_forms(queue, [*values, *results], forms, plan.inputs):
                return ()
            if out is None:
                results = [arrays.empty(queue, shape, t) for t, shape in plan.forms[plan.inputs :]]
            resident = [*values, *results]
            with arrays.in_turn(queue, resident):
                self._launch(plan, [array.base_data for array in resident])
        return results

    def _launch(self, plan: Plan, buffers: Sequence[Buffer]) -> None:
        if status := self._library.launch(plan, buffers):
            raise BoundsError(self._compiled["errors"][status - 1])

    def _downloaded(self, array: DeviceArray) -> Array:
        copy, queue = np.empty(array.shape, array.dtype), self._library.queue
        with queue, arrays.in_turn(queue, [array]):
            arrays.assign(queue, copy, array)
        return copy

    def _input_buffers(self, inputs: Sequence[DeviceArray | Array]) -> list[Buffer]:
        # The host's arrays are copied, since they may change while the kernels still run.
        return [
            arrays.as_input(self._library.queue, array)
            if isinstance(array, DeviceArray)
            else self._library.stage(position, as_dense(array, tensor.dtype))
            for position, (array, tensor) in enumerate(zip(inputs, self.inputs, strict=True))
        ]

    def _twin(self, context: cl.Context) -> DeviceKernel:
        device = self._library.queue.device
        with self._library.queue:
            if context not in self._twins:
                if device not in context.devices:
                    raise ArgumentError(
                        f"the kernel is for {label(device)}, but the arrays are on another device; "
                        "build it with target=tensorc.OpenCL(array.queue)"
                    )
                queue = cl.CommandQueue(context, device)
                constants = self._library.download_constants()
                twin = DeviceKernel(self._signature, self._compiled, constants, queue)
                self._twins[context] = twin
            return self._twins[context]


def _resident_or_checked(
    values: Sequence[Any], checked: Sequence[Array]
) -> list[DeviceArray | Array]:
    """Device arrays take the place of their stand-ins again."""
    pairs = zip(values, checked, strict=True)
    return [value if isinstance(value, DeviceArray) else array for value, array in pairs]
