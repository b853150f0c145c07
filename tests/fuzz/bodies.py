"""Random bodies of programs. One script drives both `te.program` and a plain NumPy run."""

import operator
from functools import partial

import numpy as np

from tensorc import te
from tests.fuzz.subjects import Subject

ROWS, WIDTH = 3, 19
TYPES = ("int32", "int32", "int64", "int8", "uint8", "bool", "float16", "float32")
ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.xor)
COMPARISONS = (operator.lt, operator.le, operator.ne, operator.eq)


def random_body(random):
    script, x = Script(random), te.placeholder((ROWS, WIDTH), "int32", "x")
    values = np.random.default_rng(random.randrange(1000)).integers(-9, 9, x.shape, "int32")
    return Subject([x], list(declare(script, x)), [[values]], partial(expected, script))


class Script:
    """Statements as nested tuples. Every value is an int32, and stores convert it."""

    def __init__(self, random):
        self.random, self.count = random, 0
        scope = {"x": ("input", (ROWS, WIDTH)), "row": ("value", ())}
        self.results = [self.array(scope, shape) for shape in ((WIDTH,), (4, WIDTH), (), ())]
        self.statements = self.results + self.block(scope, 3, 5)

    def name(self, scope, kind, shape=()):
        self.count += 1
        scope[f"{kind}{self.count}"] = kind, shape
        return f"{kind}{self.count}"

    def pick(self, scope, *kinds):
        return self.random.choice([name for name in scope if scope[name][0] in kinds])

    def array(self, scope, shape):
        fill = self.value(scope, 0)
        return "array", self.name(scope, "array", shape), shape, self.random.choice(TYPES), fill

    def index(self, scope, extent, depth):
        loops = [
            name for name, (kind, shape) in scope.items() if kind == "loop" and shape <= extent
        ]
        if loops and self.random.random() < 0.7:
            return self.random.choice([("name", loops[-1]), ("mirror", loops[-1], extent)])
        if depth and self.random.random() < 0.6:
            return "wrap", self.value(scope, depth - 1), extent
        return "number", self.random.randrange(extent)

    def element(self, scope, depth, *kinds):
        name = self.pick(scope, *kinds)
        return "element", name, [self.index(scope, extent, depth) for extent in scope[name][1]]

    def value(self, scope, depth):
        kind = self.random.randrange(7 if depth else 4)
        if kind == 0:
            return "name", self.pick(scope, "value", "loop")
        if kind < 4:
            return self.element(scope, depth, "input", "array")
        a, b = self.value(scope, depth - 1), self.value(scope, depth - 1)
        if kind == 4:
            return "select", self.condition(scope), a, b
        return "apply", self.random.choice(ARITHMETIC), a, b

    def condition(self, scope):
        loops = [name for name in scope if scope[name][0] == "loop"]
        compare = self.random.choice(COMPARISONS)
        if loops and self.random.random() < 0.4:
            limit = "number", self.random.randrange(WIDTH)
            test = "apply", compare, ("loop", self.random.choice(loops)), limit
        else:
            test = "apply", compare, self.value(scope, 0), self.value(scope, 0)
        if self.random.random() < 0.25:
            join = self.random.choice((operator.and_, operator.or_))
            return "apply", join, test, self.condition(scope)
        return test

    def block(self, scope, depth, most=3):
        scope = dict(scope)
        return [self.statement(scope, depth) for _ in self.random.parts(most // 2, most)]

    def statement(self, scope, depth):
        kind = self.random.randrange(13 if depth else 6)
        if kind < 4:
            targets = [self.element(scope, 1, "array") for _ in range(1 + (kind == 0))]
            return "store", targets, targets[::-1] if targets[1:] else [self.value(scope, 2)]
        if kind == 4:
            value = self.value(scope, 1)
            return "let", self.name(scope, "value"), value
        if kind == 5:
            return self.array(scope, self.random.choice([(), (3,), (8,), (WIDTH,)]))
        if kind < 8:
            sides = [self.block(scope, depth - 1) for _ in range(kind - 5)]
            return "when", self.condition(scope), *sides
        if kind == 8:
            return "while", self.condition(scope), self.block(scope, depth - 1)
        inner, extent = dict(scope), self.random.choice([3, 4, 8, WIDTH, WIDTH])
        start = self.index(scope, extent, 1) if self.random.random() < 0.3 else ("number", 0)
        stop = self.index(scope, extent, 1) if self.random.random() < 0.3 else ("number", extent)
        name = self.name(inner, "loop", extent)
        if kind < 11:
            return "range", name, start, stop, self.block(inner, depth - 1)
        steps = [self.statement(inner, 0)]  # which may run in lanes
        steps = (
            [("when", self.condition(scope | {name: inner[name]}), steps)] if kind == 11 else steps
        )
        return "range", name, start, stop, steps


class _Runner:
    def __init__(self, x, row):
        self.names = {"x": x, "row": row}

    def value(self, expression):
        kind, *parts = expression
        match kind:
            case "number":
                return parts[0]
            case "loop":
                return self.names[parts[0]]
            case "name":
                return self.names[parts[0]].astype("int32")
            case "mirror":
                return parts[1] - 1 - self.names[parts[0]]
            case "wrap":
                return self.value(parts[0]) % parts[1]
            case "element":
                return self.names[parts[0]][self.position(parts[1])].astype("int32")
            case "select":
                return self.select(*map(self.value, parts))
        return parts[0](*map(self.value, parts[1:]))

    def index(self, expression):
        return self.names[expression[1]] if expression[0] == "name" else self.value(expression)

    def position(self, indices):
        return tuple(map(self.index, indices))

    def run(self, statements):
        for kind, *parts in statements:
            getattr(self, f"run_{kind}")(*parts)

    def run_let(self, name, value):
        self.names[name] = self.value(value)

    def run_store(self, targets, values):
        places = [(self.names[name], self.position(indices)) for _, name, indices in targets]
        for (array, position), value in zip(places, list(map(self.value, values)), strict=True):
            array[position] = _small(value, array.dtype)


def _small(value, dtype):
    """Floats stay exact and finite, so that NumPy's casts are defined."""
    return (value % 64 if np.dtype(dtype).kind == "f" else value).astype(dtype)


class _Plain(_Runner):
    def select(self, condition, a, b):
        return a if condition else b

    def run_array(self, name, shape, dtype, fill):
        self.names[name] = np.full(shape, _small(self.value(fill), dtype))

    def run_when(self, condition, then, otherwise=()):
        self.run(then if self.value(condition) else otherwise)

    def run_while(self, condition, body):
        for _ in range(3):
            if not self.value(condition):
                break
            self.run(body)

    def run_range(self, name, start, stop, body):
        for step in np.arange(self.index(start), self.index(stop), dtype="int64"):
            self.names[name] = step
            self.run(body)


class _Declared(_Runner):
    select = staticmethod(te.if_then_else)

    def __init__(self, p, x, row):
        super().__init__(x, row)
        self.p = p

    def run_array(self, name, shape, dtype, fill):
        self.names[name] = self.p.array(shape, dtype, _small(self.value(fill), dtype), name)

    def run_when(self, condition, then, otherwise=None):
        with self.p.when(self.value(condition)):
            self.run(then)
        if otherwise:
            with self.p.otherwise():
                self.run(otherwise)

    def run_while(self, condition, body):
        turns = self.p.variable(0)
        with self.p.loop_while(lambda: (turns.value < 3) & self.value(condition)):
            self.run(body)
            turns.value += 1

    def run_range(self, name, start, stop, body):
        with self.p.range(self.index(start), self.index(stop)) as self.names[name]:
            self.run(body)


def declare(script, x):
    def body(p, row):
        runner = _Declared(p, x, row)
        runner.run(script.statements)
        return [runner.names[array[1]] for array in script.results]

    return te.program((ROWS,), body)


def expected(script, x):
    runners = [_Plain(x, np.int64(row)) for row in range(ROWS)]
    with np.errstate(over="ignore"):
        for runner in runners:
            runner.run(script.statements)
    return [np.stack([runner.names[array[1]] for runner in runners]) for array in script.results]
