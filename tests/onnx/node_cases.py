"""ONNX's own node tests. Its package generates them slowly, so they are kept in a file."""

import os
import pickle
import re
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from te.dtypes import NAMES

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorc-tests"


@dataclass(frozen=True)
class NodeCase:
    name: str
    operator: str  # the one under test, even where its function body stands in for it
    counts: bool  # our dtypes, the default domain, no subgraphs and no randomness
    packed: bytes

    def unpack(self):
        """The model, its pairs of inputs and expected outputs, and rtol and atol."""
        return pickle.loads(self.packed)


@cache
def node_cases() -> list[NodeCase]:
    """The cases whose inputs and outputs are tensors of our dtypes."""
    path = FOLDER / f"onnx-{onnx.__version__}-node-cases.pickle"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(list(_generate())))
        draft.replace(path)
    return [NodeCase(*fields) for fields in pickle.loads(path.read_bytes())]


def _generate():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = {case.name: case for case in collect_testcases()}
    for name, case in cases.items():
        data = [tuple([_as_array(x) for x in side] for side in pair) for pair in case.data_sets]
        arrays = [x for pair in data for side in pair for x in side]
        if not all(isinstance(x, np.ndarray) and x.dtype.name in NAMES for x in arrays):
            continue
        original = cases.get(re.sub(r"_expanded(_ver\d+)?$", "", name), case)
        counts = all(map(_counts, case.model.graph.node))
        packed = pickle.dumps((case.model, data, case.rtol, case.atol))
        yield name, original.model.graph.node[-1].op_type, counts, packed


def _as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def _counts(node):
    is_random = node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
    has_graph = any(attribute.HasField("g") for attribute in node.attribute)
    return node.domain in ("", "ai.onnx") and not is_random and not has_graph
