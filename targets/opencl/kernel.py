"""A kernel on an OpenCL device. Besides NumPy's arrays it takes PyOpenCL's, which stay there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from targets.arrays import as_buffer
from targets.kernel import Kernel
from targets.opencl.library import Library, Steps
from targets.target import Compiled
from te.dtypes import UINT8, Array
from te.errors import ArgumentError, BoundsError
from te.signature import Signature

DeviceArray = pyopencl.array.Array
_MAX_STEPS = 256


class DeviceKernel(Kernel):
    def __init__(
        self,
        signature: Signature,
        compiled: Compiled,
        constants: Sequence[Array],
        queue: cl.CommandQueue,
    ):
        library = Library(compiled, queue, constants)
        super().__init__(signature, library, compiled["source"], compiled["errors"])
        self.queue = queue
        self._compiled, self._constants = compiled, constants
        self._libraries = {queue.context: library}
        self._steps: dict[tuple[Library, tuple[int, ...]], Steps] = {}

    def _call_checked(self, values: Sequence[Any], out: Any) -> Any:
        targets = list(out) if isinstance(out, tuple | list) else [] if out is None else [out]
        resident = [x for x in (*values, *targets) if isinstance(x, DeviceArray)]
        if not resident:
            return super()._call_checked(values, out)
        # Stand-ins with no memory behind them go through the same checks as NumPy's arrays.
        arrays = self._signature.arrays([_stand_in(value) for value in values])
        plan = self._plan(tuple(array.shape for array in arrays))
        stand_ins = (
            [_stand_in(x) for x in targets] if isinstance(out, tuple | list) else _stand_in(out)
        )
        checked = self._as_outputs(stand_ins, plan)
        library = self._library_for(resident)
        with library.exclusive:
            if events := [event for array in resident for event in array.events]:
                cl.enqueue_barrier(library.queue, wait_for=events)
            inputs = [
                _dense(value, library)
                if isinstance(value, DeviceArray)
                else _uploaded(array, x.dtype, library)
                for value, array, x in zip(values, arrays, self.inputs, strict=True)
            ]
            results: list[DeviceArray] = []
            for position, (_, shape, dtype) in enumerate(plan.outputs):
                is_direct = targets and _can_write_directly(targets[position], [*inputs, *results])
                results.append(
                    targets[position] if is_direct else DeviceArray(library.queue, shape, dtype)
                )
            steps = self._steps_for(library, tuple(plan.sizes.values()))
            library.enqueue(steps, [x.base_data for x in inputs], [x.base_data for x in results])
            if status := library.status_of_launches():
                raise BoundsError(self._errors[status - 1])
            for target, array, result in zip(targets, checked, results, strict=False):
                if result is not target:
                    _assign(target if isinstance(target, DeviceArray) else array, result, library)
            done = cl.enqueue_marker(library.queue)
            library.queue.flush()
        for array in {id(x): x for x in (*resident, *results)}.values():
            array.add_event(done)
        if out is not None:
            return out if self._is_single else tuple(out)
        return results[0] if self._is_single else tuple(results)

    def _library_for(self, arrays: Sequence[DeviceArray]) -> Library:
        """The program in the arrays' context, which is built there too if it is a new one."""
        context = arrays[0].context
        if any(array.context != context for array in arrays):
            raise ArgumentError("the PyOpenCL arrays of one call must all be in the same context")
        if context not in self._libraries:
            queue = arrays[0].queue or cl.CommandQueue(context)
            self._libraries[context] = Library(self._compiled, queue, self._constants)
        return self._libraries[context]

    def _steps_for(self, library: Library, sizes: tuple[int, ...]) -> Steps:
        if (library, sizes) not in self._steps:
            workspace, steps = library.workspace, library.steps(sizes)
            if len(self._steps) >= _MAX_STEPS or library.workspace is not workspace:
                self._steps = {}  # they hold on to the old workspace
            self._steps[library, sizes] = steps
        return self._steps[library, sizes]


def _stand_in(value: Any) -> Any:
    if not isinstance(value, DeviceArray):
        return value
    return np.ndarray(
        value.shape, value.dtype, np.empty(1, value.dtype).view(UINT8), 0, (0,) * value.ndim
    )


def _is_dense(array: Any) -> bool:
    return isinstance(array, DeviceArray) and array.flags.c_contiguous and not array.offset


def _can_write_directly(target: Any, others: Sequence[DeviceArray]) -> bool:
    return _is_dense(target) and all(target.base_data != other.base_data for other in others)


def _uploaded(array: Array, dtype: Any, library: Library) -> DeviceArray:
    dense = np.require(array, dtype, ("C", "A"))
    result = DeviceArray(library.queue, dense.shape, dense.dtype)
    if dense.size:
        cl.enqueue_copy(library.queue, result.base_data, as_buffer(dense))
    return result


def _dense(array: DeviceArray, library: Library) -> DeviceArray:
    """`array`, or a copy of it that fills a buffer of its own."""
    if _is_dense(array) or not array.size:
        return array
    if not array.flags.c_contiguous:
        return _uploaded(_downloaded(array, library)[1], array.dtype, library)
    copy = DeviceArray(library.queue, array.shape, array.dtype)
    cl.enqueue_copy(
        library.queue,
        copy.base_data,
        array.base_data,
        byte_count=array.nbytes,
        src_offset=array.offset,
    )
    return copy


def _downloaded(array: DeviceArray, library: Library) -> tuple[Array, Array]:
    """All bytes of the array's buffer, and the array as a view of them."""
    memory = np.empty(array.base_data.size, UINT8)
    cl.enqueue_copy(library.queue, memory, array.base_data)
    return memory, np.ndarray(array.shape, array.dtype, memory, array.offset, array.strides)


def _assign(target: DeviceArray | Array, result: DeviceArray, library: Library) -> None:
    if not result.size:
        return
    if not isinstance(target, DeviceArray):
        target[...] = _downloaded(result, library)[1]
    elif target.flags.c_contiguous:
        cl.enqueue_copy(
            library.queue,
            target.base_data,
            result.base_data,
            byte_count=result.nbytes,
            dst_offset=target.offset,
        )
    else:  # OpenCL has no copy for arbitrary strides
        memory, view = _downloaded(target, library)
        view[...] = _downloaded(result, library)[1]
        cl.enqueue_copy(library.queue, target.base_data, memory)
    library.order()
