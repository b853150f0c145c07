"""`tensorc tune`."""

import os
import shlex
from collections.abc import Sequence
from typing import Any

import click

import tensorc
from targets.c.named import VARIANTS
from te.signature import Signature
from tensorc.cli import arrays, options
from tensorc.cli.output import progress, report
from tensorc.cli.sources import Source

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command()
@options.source
@options.inputs
@options.target(["c", "opencl", *VARIANTS], keeps_name=True)
@click.option("--seconds", type=_POSITIVE, help="The budget. The default is a minute.")
@click.option("--trials", type=click.IntRange(0), help="A budget in trials.")
@click.option("--records", default="tuning.jsonl", metavar="FILE", show_default=True)
@options.sizes
@click.option("--report", "page", metavar="FILE", help="Write an HTML report.")
@click.option("--scheduler", metavar="ADDRESS", help="Measure on this Dask cluster.")
@click.option("--timeout", type=_POSITIVE, help="Seconds to compile or to run one candidate.")
@click.option("--search", type=click.Choice(["guided", "random"]), default="guided")
@click.option("--seed", type=int, help="For the search's random choices.")
@options.as_json
def tune(
    source: Source, files: Sequence[str], casts: bool, page: str | None, as_json: bool, **how: Any
) -> None:
    """Search for faster schedules of SOURCE, and append them to a records file.

    INPUTS are samples, as for `run`. They give the run-time sizes and valid indices.
    """
    if source.shapes and not source.is_model:
        raise click.ClickException("--shape fixes the shapes of an ONNX model; use --size or --arg")
    with progress(f"Reading {source.text}"):
        inputs, outputs, schedule = source.declaration()
        declared = Signature(inputs, outputs).inputs
        samples = arrays.read_inputs(files, declared, casts=casts) if files else None
    if isinstance(schedule, tensorc.Schedule):
        raise click.ClickException(
            f"{source.text} gives a fixed schedule; return a function of knobs, or no schedule"
        )
    read = [x for x in (str(source.path), *files) if os.path.exists(x)]
    if page and os.path.exists(page) and any(os.path.samefile(page, x) for x in read):
        raise click.ClickException(f"the report would replace {page}; give it another name")
    try:
        result = tensorc.tune(
            inputs, outputs, schedule=schedule, samples=samples, report=page, **how
        )
    except tensorc.SettingError as error:
        message = str(error).replace("sizes= names", "--size names")
        if "sizes={" in message:
            message = f"{message.partition('sizes={')[0]}--size NAME=128, or give input files"
        raise click.ClickException(message) from None
    text = f"{result}\nUse it with: --records {shlex.quote(how['records'])}"
    report(result.summary(), text, as_json=as_json)
