"""Recognizing a float32 convolution, and the tiles in which Winograd's form can compute it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from schedules import forms
from schedules.toom_cook import MOST_PRODUCTS, error_growth
from te import node
from te.dtypes import FLOAT32
from te.index import Index, Kind, Var, product
from te.node import Node, Op

if TYPE_CHECKING:
    from schedules.stage import Stage

# Sums in levels are off by about 3e-7 of the largest output. So much more stays well below 2e-5.
_MOST_GROWTH = 40
_FEW_CHANNELS = 16


class Slide(NamedTuple):
    """An axis that is cut into tiles. It reads the data at `place * stride + tap * dilation`.

    With a stride, the taps that are a multiple of it apart form a phase: a window of stride 1 on
    its own share of the data, which is summed like one more channel. With a dilation, the places
    that are a multiple of it apart are an image of their own, like one more entry of the batch.
    """

    place: Var
    tap: Var
    stride: int = 1
    dilation: int = 1

    @property
    def position(self) -> Index:
        return self.place.index * self.stride + self.tap.index * self.dilation

    @property
    def taps(self) -> int:
        """Those of the longest phase."""
        return -(-self.tap.extent.const // self.stride)

    @property
    def long_phases(self) -> int:
        """The others are one tap short, so their product at the last point, infinity, is zero."""
        return self.tap.extent.const - (self.taps - 1) * self.stride

    @property
    def tile_sizes(self) -> range:
        return range(2, MOST_PRODUCTS - self.taps + 2) if self.taps > 1 else range(1, 2)

    def points(self, outputs: int) -> int:
        return outputs + self.taps - 1


class Convolution(NamedTuple):
    data: Node
    weight: Node
    rows: Slide
    columns: Slide
    batch: list[Var]
    channels: list[Var]  # all that is summed but the taps of the slides; the longest last
    features: list[Var]  # the longest last
    group_size: int | None  # of the features that read the same channels, if not all do

    @property
    def slides(self) -> tuple[Slide, Slide]:
        return self.rows, self.columns

    @property
    def tiles(self) -> list[tuple[int, int]]:
        """The heights and widths of the tiles that are accurate enough."""
        return [
            (height, width)
            for height in self.rows.tile_sizes
            for width in self.columns.tile_sizes
            if error_growth(height, self.rows.taps) * error_growth(width, self.columns.taps)
            <= _MOST_GROWTH
        ]

    @property
    def skips_zeros(self) -> bool:
        """Whether the products of short phases are left out, which takes a loop for each phase."""
        is_uneven = any(slide.long_phases < slide.stride for slide in self.slides)
        return is_uneven and product(var.extent for var in self.channels).hi >= _FEW_CHANNELS


def match(stage: Stage) -> Convolution | None:
    body = stage.body
    if not (stage.is_reduction and forms.factors(body) and body.attr.reducer.is_float_sum):
        return None
    if body.args[1].op is not Op.MUL or body.args[1].dtype != FLOAT32:
        return None
    operands = body.args[1].args
    return _match(stage, *operands) or _match(stage, *operands[::-1])


def _match(stage: Stage, data: Node, weight: Node) -> Convolution | None:
    terms = stage.body.attr.axes
    places = [axis for axis in stage.axis_vars if axis not in weight.vars]
    features = [axis for axis in stage.axis_vars if axis in weight.vars]
    windows = {w.place: w for w in forms.windows(data, terms) if w.tap.extent.value}
    slides = [_slide(windows[place]) for place in places if place in windows]
    slides = [slide for slide in slides if slide.taps > 1 and slide.tile_sizes][-2:]
    if not slides or not features or len({slide.tap for slide in slides}) < len(slides):
        return None
    group_size = None
    if not data.vars.isdisjoint(features):
        group_size = None if features[1:] else _group_size(data, features[0])
        if group_size is None:
            return None
    if len(slides) == 1:
        slides = _with_partner(slides[0], places)
    used = [var for slide in slides for var in (slide.place, slide.tap)]
    batch, channels = ([var for var in axes if var not in used] for axes in (places, terms))
    channels = sorted(channels, key=lambda var: var.extent.hi) or [Var("channel", 1)]
    features.sort(key=lambda var: var.extent.hi)
    return Convolution(data, weight, slides[0], slides[1], batch, channels, features, group_size)


def _slide(window: forms.Window) -> Slide:
    scales = dict(window.position.terms)
    return Slide(window.place, window.tap, scales[window.place], scales[window.tap])


def _with_partner(slide: Slide, places: Sequence[Var]) -> list[Slide]:
    """Beside a lone window, another axis counts as one with a single tap."""
    others = [place for place in places if place is not slide.place]
    partner = Slide(others[-1] if others else Var("row", 1), Var("tap", 1))
    return [partner, slide] if places[-1] is slide.place else [slide, partner]


def _group_size(data: Node, feature: Var) -> int | None:
    """The size of whole groups of features, if the data depend on nothing but the group."""
    indices = (part.attr for part in node.walk(data) if isinstance(part.attr, Index))
    for atom in (atom for index in indices for atom in index.atoms()):
        size = atom.args[1].value if atom.kind is Kind.DIV and feature in atom.vars else None
        if size and (feature.extent % size).value == 0:
            group, member = Var("group", feature.extent // size), Var("member", size)
            grouped = node.substitute(data, {feature: group.index * size + member.index})
            return None if member in grouped.vars else size
    return None
