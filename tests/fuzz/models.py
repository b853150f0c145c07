"""ONNX's node tests, mutated. Each gives what ONNX Runtime gives, or a `tensorc.Error`."""

import multiprocessing
import os
import signal
import warnings
from functools import cache

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tensorc
from te import dtypes
from tests.fuzz.documents import damaged_bytes
from tests.fuzz.subjects import TOLERANCES, RefusedError
from tests.onnx.node_cases import node_cases
from tests.onnx.support import info, prepare, runtime_outputs

NUMBERS = (0, 1, -1, 2, -2, 3, 5, 2**31, -(2**63), 2**63 - 1)
NEWEST_IR = 10  # that ONNX Runtime surely reads


@cache
def _seeds():
    """The small cases of each operator."""
    found = {}
    for case in node_cases():
        if case.counts and len(case.packed) < 12_000 and "Dropout" not in case.operator:
            found.setdefault(case.operator, []).append(case)
    return list(found.values())


class Mutant:
    """A model and its arrays. Each method in `CHANGES` alters them, into something valid or not."""

    CHANGES = {  # noqa: RUF012
        "make_constant": 3, "open_size": 3, "resize": 5, "retype": 3, "change_values": 4,
        "change_opset": 2, "change_attribute": 5, "add_attribute": 5, "drop_attribute": 1,
        "follow": 1, "rewire": 1, "rename": 0.5, "change_outputs": 0.5,
    }  # fmt: skip

    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.model, [(arrays, _), *_], *_ = self.pick(self.pick(_seeds())).unpack()
        self.graph, self.model.ir_version = self.model.graph, NEWEST_IR
        self.arrays = dict(zip((x.name for x in self.graph.input), arrays, strict=False))
        self.opset = next(x for x in self.model.opset_import if x.domain in ("", "ai.onnx"))
        self.opset.version = min(self.opset.version, self.pick((23, 23, 23, 99)))
        for _ in random.parts(1, 3):
            (change,) = random.choices(list(self.CHANGES), list(self.CHANGES.values()))
            getattr(self, change)(self.pick(self.graph.node))
        for output in self.graph.output:
            output.ClearField("type")
        self.graph.ClearField("value_info")

    def change_input(self, change):
        if self.graph.input:
            declared = self.pick(self.graph.input)
            array = self.arrays[declared.name] = np.asarray(change(self.arrays[declared.name]))
            declared.CopyFrom(info(declared.name, array))

    def make_constant(self, node):
        for declared in list(self.graph.input):
            if self.random.chance():
                array = self.arrays.pop(declared.name)
                self.graph.initializer.append(numpy_helper.from_array(array, declared.name))
                self.graph.input.remove(declared)

    def open_size(self, node):
        for declared in self.graph.input:
            for dim in declared.type.tensor_type.shape.dim:
                if dim.HasField("dim_value") and self.random.chance():
                    dim.dim_param = f"n{dim.dim_value}" * self.pick((1, 1, 0))

    def resize(self, node):
        def other(x):
            if not x.ndim or self.random.chance(0.2):
                return self.pick((x[None], x[..., None], x.reshape(-1)))
            shape = list(x.shape)
            shape[self.random.randrange(x.ndim)] = self.pick((1, 0, 2, 3, 7))
            return np.resize(x, shape)

        self.change_input(other)

    def retype(self, node):
        old, new = (
            self.pick([x.dtype for x in self.arrays.values()] or [None]),
            self.pick(dtypes.NAMES),
        )
        for declared in self.graph.input:
            if self.arrays[declared.name].dtype == old:
                array = dtypes.convert(self.arrays[declared.name], dtypes.as_dtype(new))
                self.arrays[declared.name] = np.asarray(array)
                declared.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)

    def change_values(self, node):
        def other(x):
            x = x.copy()
            if x.size:
                number = self.pick(NUMBERS if x.dtype == "int64" else NUMBERS[:7])
                x.flat[self.random.randrange(x.size)] = np.array(number).astype(x.dtype)
            return x

        self.change_input(other)

    def change_opset(self, node):
        self.opset.version = self.random.randint(5, 30)

    def attribute(self, node, name, kind):
        numbers = [
            self.pick(NUMBERS[: self.pick((5, 5, 99))]) for _ in range(self.pick((2, 1, 4, 3)))
        ]
        values = {
            AttributeProto.INT: numbers[0],
            AttributeProto.INTS: numbers,
            AttributeProto.FLOAT: self.pick((0.5, 0.0, -1.0, 3.0)),
            AttributeProto.FLOATS: [number / 2 for number in numbers],
            AttributeProto.STRING: self.pick(_words(node.op_type, name)),
        }
        is_fitting = kind in values and not self.random.chance(0.1)
        return helper.make_attribute(name, values[kind if is_fitting else self.pick(list(values))])

    def change_attribute(self, node):
        if node.attribute:
            old = self.pick(node.attribute)
            if old.ints and self.random.chance(0.7):
                place = self.random.randrange(len(old.ints))
                changed = old.ints[place] + self.pick((1, -1, 2))
                old.ints[place] = min(max(changed, -(2**63)), 2**63 - 1)
            else:
                old.CopyFrom(self.attribute(node, old.name, old.type))

    def add_attribute(self, node):
        known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
        if missing := sorted(set(known) - {x.name for x in node.attribute}):
            name = self.pick(missing)
            node.attribute.append(self.attribute(node, name, int(known[name].type)))

    def drop_attribute(self, node):
        if node.attribute:
            node.attribute.remove(self.pick(node.attribute))

    def rewire(self, node):
        names = ["", *self.arrays, *node.output, "missing"]
        place = self.random.randint(0, len(node.input))
        node.input[:] = [
            *node.input[:place],
            *[self.pick(names)] * self.pick((1, 1, 0)),
            *node.input[place + 1 :],
        ]

    def rename(self, node):
        node.op_type = self.pick(_seeds())[0].operator

    def change_outputs(self, node):
        name = self.pick((f"extra{len(node.output)}", *self.arrays, *node.output))
        node.output.extend([name] * self.random.chance())
        self.graph.output.append(helper.make_empty_tensor_value_info(name))

    def follow(self, node):
        """Another node reads the first result, which tries shapes that are not declared."""
        output = self.graph.output[0]
        operator = self.pick(("Transpose", "Shape", "Flatten", "Neg", "ReduceMax", "Size"))
        self.graph.node.append(helper.make_node(operator, [output.name], [f"{output.name}'"]))
        output.name += "'"


@cache
def _words(operator, name):
    """The texts that any test gives this attribute, and one that none does."""
    models = (case.unpack()[0] for cases in _seeds() for case in cases if case.operator == operator)
    given = {a.s for m in models for node in m.graph.node for a in node.attribute if a.name == name}
    return [*sorted(given), b"\xff?"]


def check_model(random, note):
    mutant = Mutant(random)
    data, is_damaged = mutant.model.SerializeToString(), random.chance(0.1)
    data = damaged_bytes(random, data) if is_damaged else data
    if note:
        note(f"{onnx.printer.to_text(mutant.model)}\n{mutant.arrays}" + f"\n{data}" * is_damaged)
    try:
        ours = prepare(data, "c" if random.chance(0.1) else "evaluator").run(mutant.arrays)
    except (tensorc.Error, MemoryError) as error:
        raise RefusedError(error) from error
    theirs = _apart(_valid_outputs, data, mutant.arrays)
    if theirs is None:
        raise RefusedError("ONNX Runtime does not take the model")
    if _agree(ours, theirs):
        return
    # No oracle is always right, so ONNX's own evaluator must take ONNX Runtime's side.
    second = _apart(_reference_outputs, data, mutant.arrays)
    assert second is None or not _agree(theirs, second), f"we give {ours}\nand both give {theirs}"
    if second is None or not _agree(ours, second):
        raise RefusedError(f"the oracles do not agree on {mutant.graph.node[0].op_type}")


def _valid_outputs(data, arrays):
    model = onnx.load_from_string(data)
    onnx.checker.check_model(onnx.shape_inference.infer_shapes(model, True, True))
    return runtime_outputs(model, arrays)


def _reference_outputs(data, arrays):
    return ReferenceEvaluator(data).run(None, arrays)


def _apart(function, *arguments):
    """What an oracle gives, or None if it refuses or crashes, as they do on such models."""
    import onnxruntime  # noqa: F401  (once, and not in each child)

    def run():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        signal.setitimer(signal.ITIMER_PROF, 3)
        warnings.simplefilter("ignore")
        sender.send([np.asarray(x) for x in function(*arguments)])

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run)
    with warnings.catch_warnings(action="ignore"):
        child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        receiver.close()
        child.join()


def _agree(ours, theirs):
    if [(x.shape, x.dtype) for x in ours] != [(x.shape, x.dtype) for x in theirs]:
        return False
    for x, y in zip(ours, theirs, strict=True):
        if share := max(TOLERANCES.get(x.dtype.name, 0), 1e-4 * dtypes.is_float(x.dtype)):
            x, y = x.astype("float64"), y.astype("float64")
            allowed = share * np.abs(y[np.isfinite(y)]).max(initial=1)
            if not np.allclose(x, y, 0, allowed, equal_nan=True):
                return False
        elif not np.array_equal(x, y):
            return False
    return True
