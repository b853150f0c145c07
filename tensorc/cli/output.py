"""What the commands print: results on stdout, and progress on stderr if that is a terminal."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click


@contextmanager
def progress(first: str) -> Iterator[Callable[[str], object]]:
    """Gives a function that says what is being done now. The line vanishes at the end."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(first, total=None)
        yield lambda text: display.update(task, description=text, refresh=True)


def report(result: Any, text: str, *, as_json: bool) -> None:
    if as_json:
        text = json.dumps(result, indent=2, allow_nan=False)
    encoding = sys.stdout.encoding or "utf-8"  # which may not have every name or path
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
