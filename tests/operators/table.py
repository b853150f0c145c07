"""The one table of operator cases. Each is the text of a call, its operands, and an oracle.

    case("sum(x, axis)", lambda x, axis: x.sum(axis), x=data(3, 37), axis=-1, sizes={"x": "n."})

The text sees the operators, `te`, `np` and the operands. An array, or a list of arrays, becomes
placeholders there; anything else is passed as it is. The oracle shares no code with tensorc. It
takes the operands that it names, with floats in float64, and gives an array or several.
"""

import ast
import importlib
import inspect
import math
import pkgutil
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

import ml_dtypes
import numpy as np

import tensorc
from tensorc import ops, te

NAN, INF = math.nan, math.inf
# As a share of the largest finite result.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
FLOATS = tuple(TOLERANCES)


@dataclass(frozen=True)
class Case:
    text: str
    oracle: Callable | None
    operands: Mapping
    sizes: Mapping = field(default_factory=dict)  # a letter for each run-time extent: {"x": "n.m"}
    constants: tuple = ()  # the names of the arrays that are known at build time
    gives: str | tuple | None = None  # the results' dtypes, where `_dtype_of` would be wrong
    tolerance: float | None = None
    verify: Callable | None = None  # instead of an oracle: asserts what it must of the results
    source: tuple[str, str] | None = None  # a framework, and its name for the operator
    note: str = ""  # for the manual's table
    fails: tuple[type, str] | None = None  # the error, and a pattern for its message
    family: str = ""

    @property
    def operators(self):
        calls = (x.func for x in ast.walk(ast.parse(self.text)) if isinstance(x, ast.Call))
        return {x.id for x in calls if isinstance(x, ast.Name) and x.id in ops.__all__}

    @property
    def arrays(self):
        """The arguments of a call."""
        passed = (x for name, x in self.operands.items() if name not in self.constants)
        return [array for x in passed for array in _arrays(x)]

    def declare(self):
        """The placeholders, and the results."""
        inputs, variables = [], {}

        def tensor(name, array, letters):
            if name in self.constants:
                return te.constant(array, name=name)
            shape = [
                extent if letter == "." else variables.setdefault(letter, te.var(letter))
                for extent, letter in zip(array.shape, letters or "." * array.ndim, strict=True)
            ]
            inputs.append(te.placeholder(shape, array.dtype, name))
            return inputs[-1]

        names = {"te": te, "np": np} | {name: getattr(ops, name) for name in ops.__all__}
        for name, x in self.operands.items():
            if isinstance(x, np.ndarray):
                x = tensor(name, x, self.sizes.get(name))
            elif _arrays(x):  # the sizes of a list are a list too
                letters = self.sizes.get(name, [None] * len(x))
                x = [tensor(name, *pair) for pair in zip(x, letters, strict=True)]
            names[name] = x
        return inputs, _several(eval(self.text, names))

    def check(self, results):
        """Integers are exact. Floats are within a tolerance of the largest finite result."""
        if self.verify:
            self.verify(*results)
            return
        wanted = inspect.signature(self.oracle).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in wanted.values())
        given = {name: _wide(x) for name, x in self.operands.items() if takes_all or name in wanted}
        with np.errstate(all="ignore"):
            expected = [np.asarray(x) for x in _several(self.oracle(**given))]
        types = _several(self.gives) if self.gives else map(self._dtype_of, expected)
        for actual, wanted, dtype in zip(results, expected, types, strict=True):
            assert (actual.shape, actual.dtype) == (wanted.shape, as_dtype(dtype))
            if actual.dtype.name in FLOATS:
                wanted = wanted.astype("float64")
                share = TOLERANCES[actual.dtype.name] if self.tolerance is None else self.tolerance
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                np.testing.assert_allclose(actual.astype("float64"), wanted, 0, share * scale)
            elif self.tolerance:  # for integers it is absolute
                np.testing.assert_allclose(actual.astype("float64"), wanted, 0, self.tolerance)
            else:
                np.testing.assert_array_equal(actual, wanted)

    def _dtype_of(self, expected):
        """The oracle's, except that a float is of the first float operand's type, or float32."""
        arrays = (array for x in self.operands.values() for array in _arrays(x))
        floats = (array.dtype for array in arrays if array.dtype.name in FLOATS)
        return next(floats, "float32") if expected.dtype.name in FLOATS else expected.dtype

    def __str__(self):
        return "-".join((self.family, *(self.source or ())[1:], self.text.replace(" ", "")[:60]))


_CASES: list[Case] = []
_OPTIONS = ("sizes", "constants", "gives", "tolerance", "verify", "note")


def case(text, oracle=None, /, **operands):
    """A keyword that is one of `_OPTIONS` is that field of the `Case`. Others are operands."""
    _add(text, oracle, operands)


def row(framework, name, text, oracle=None, /, **operands):
    """A case that shows how to port an operator of "nnvm", "tensorflow", "csinn" or "odla".

    The manual prints the text and the note of the first row of each name.
    """
    _add(text, oracle, operands, source=(framework, name))


def refusal(text, message, /, **operands):
    """A declaration that must be refused, with a message that has this pattern."""
    _add(text, None, operands, fails=((tensorc.DeclarationError, tensorc.DTypeError), message))


def failure(text, error, message, /, **operands):
    """A declaration that is fine, and a call on these arrays that must raise `error`."""
    _add(text, None, operands, fails=(error, message))


def _add(text, oracle, operands, **fields):
    caller = inspect.currentframe()
    while not caller.f_globals["__name__"].startswith("tests.operators.cases."):
        caller = caller.f_back
    fields |= {name: operands.pop(name) for name in _OPTIONS if name in operands}
    family = caller.f_globals["__name__"].rpartition(".")[2]
    _CASES.append(Case(text, oracle, operands, family=family, **fields))


@cache
def all_cases():
    package = importlib.import_module("tests.operators.cases")
    for module in pkgutil.iter_modules(package.__path__):
        _random.bit_generator.state = _seeded(module.name).bit_generator.state
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _CASES


def _seeded(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


_random = _seeded("")  # each module of cases has a stream of its own


def data(*shape, dtype="float32", low=None, high=None):
    """Standard normal floats and integers of the whole range, or else uniform in `low..high`."""
    if dtype in FLOATS:
        values = (
            _random.standard_normal(shape) if low is None else _random.uniform(low, high, shape)
        )
        return np.asarray(values).astype(as_dtype(dtype))
    if low is None:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(_random.integers(low, high, shape, dtype, endpoint=True))


def array(values, dtype="float32"):
    return np.array(values, as_dtype(dtype))


def known(*results):
    """An oracle for results that were worked out beforehand."""
    return lambda: tuple(map(np.asarray, results))


def as_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if str(name) == "bfloat16" else name)


def _several(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _arrays(operand):
    return [x for x in _several(operand) if isinstance(x, np.ndarray)]


def _wide(x):
    if isinstance(x, list) and _arrays(x):
        return [_wide(item) for item in x]
    return x.astype("float64") if isinstance(x, np.ndarray) and x.dtype.name in FLOATS else x
