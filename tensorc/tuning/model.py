"""The cost model: from knobs to the logarithm of a time, as a share of the default's."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from schedules.knobs import Value
from te.dtypes import Array
from tensorc.tuning.spaces import is_number, magnitude

Values = Mapping[str, Value]
_TREES = 24
_SLOWEST = 2.0  # it does not matter how much slower than this a candidate is, or if it fails
_OTHERS_WEIGHT = 0.2


class Sample(NamedTuple):
    values: Values
    defaults: Values  # of its workload
    ratio: float
    is_own: bool = True  # it is of the workload and the machine that are being tuned


def predict(
    samples: Sequence[Sample], asked: Sequence[Values], defaults: Values, seed: int
) -> tuple[Array, Array]:
    """The expected cost of each point, and how far the trees disagree on it."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.feature_extraction import DictVectorizer

    rows = [_features(x.values, x.defaults, x.is_own) for x in samples]
    rows += [_features(values, defaults, True) for values in asked]
    table = DictVectorizer(dtype=np.float32, sparse=False).fit_transform(rows)
    costs = [math.log(min(sample.ratio, _SLOWEST)) for sample in samples]
    weights = [1.0 if sample.is_own else _OTHERS_WEIGHT for sample in samples]
    forest = ExtraTreesRegressor(_TREES, max_features=0.7, bootstrap=True, random_state=seed)
    forest.fit(table[: len(samples)], costs, weights)
    points = table[len(samples) :]
    votes = np.array([tree.predict(points, check_input=False) for tree in forest.estimators_])
    return votes.mean(axis=0), votes.std(axis=0)


def _features(values: Values, defaults: Values, is_own: bool) -> dict[str, float]:
    """How each knob differs from the default, which carries over from one shape to another."""
    features = {"": float(is_own)}
    for name, value in values.items():
        usual = defaults.get(name)
        if is_number(value) and (usual is None or is_number(usual)):
            features[name] = magnitude(value) - magnitude(usual or 0)
        elif value != usual:
            features[f"{name}={value}"] = 1.0
    return features
