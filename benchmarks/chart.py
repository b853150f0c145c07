"""The chart of the performance page. On its scale, a half lies as far from 1 as a double does."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TITLES = {
    "twenty": "Twenty kernels, C",
    "twenty_opencl": "The same, OpenCL",
    "sweep": "The sweep, C: a dot for each row",
}
WIN, LOSS = "#2b6cb0", "#d9480f"
TICKS = [1 / 16, 1 / 4, 1, 4, 16]

Ratios = Mapping[str, Sequence[float]]
"""By the name of a line in the chart."""


def draw(groups: Mapping[str, Ratios], path: Path) -> None:
    figure = Figure(figsize=(12, 5.6), layout="constrained")
    panels = figure.subplots(1, len(groups), width_ratios=[1, 1, 1.3])
    for axes, (name, ratios) in zip(panels, groups.items(), strict=True):
        _panel(axes, TITLES[name], ratios)
    panels[1].set_yticklabels([])  # They are the first panel's.
    figure.supxlabel("speed-up over the fastest peer: left of 1, tensorc is slower", fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensorc"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _panel(axes: Axes, title: str, ratios: Ratios) -> None:
    everything = np.concatenate(list(ratios.values()))
    for line, values in enumerate(ratios.values()):
        colours = [WIN if value >= 1 else LOSS for value in values]
        if len(everything) > len(ratios):
            heights = line + np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
            axes.scatter(values, heights, 14, colours, linewidths=0)
        else:
            bars = axes.barh(line, values[0] - 1, 0.7, left=1, color=colours)
            axes.bar_label(bars, [f"{values[0]:.2f}"], padding=2, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.set_xticks(TICKS, [f"{x:g}" if x >= 1 else f"1/{1 / x:g}" for x in TICKS])
    axes.set_xlim(min(1 / 5, everything.min() / 2), max(5, everything.max() * 2))
    axes.set_yticks(range(len(ratios)), list(ratios), fontsize=9)
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    mean = np.exp(np.log(everything).mean())
    axes.set_title(f"{title}\ngeometric mean {mean:.2f}, worst {everything.min():.2f}", fontsize=10)
