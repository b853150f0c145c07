"""A kernel that can time its steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from targets.arrays import aligned_empty
from targets.kernel import Kernel
from targets.profile import Profile, measure
from targets.target import Compiled, Library
from te.errors import ArgumentError
from te.signature import Signature


class ProfiledKernel(Kernel):
    def __init__(self, signature: Signature, library: Library, compiled: Compiled):
        super().__init__(signature, library, compiled["source"], compiled["errors"])
        self._steps = compiled["steps"]

    def profile(self, *values: Any, runs: int | None = None) -> Profile:
        """The median time of each step over `runs` calls, or over about 0.2 s of them."""
        if runs is not None and not (isinstance(runs, int) and runs > 0):
            raise ArgumentError(f"runs= must be a positive integer, but is {runs!r}")
        self(*values)  # which raises for bad arguments and bad indices
        arrays = self._signature.arrays(values)
        plan = self._plan(arrays)
        dense = [
            np.require(array, tensor.dtype, ("C", "A"))
            for array, tensor in zip(arrays, self.inputs, strict=True)
        ]
        results = [aligned_empty(shape, dtype) for _, shape, dtype in plan.outputs]
        sizes = list(plan.sizes.values())
        run = self._library.timer([*dense, *results], self._count, sizes)
        return measure(self._steps, sizes, run, runs)
