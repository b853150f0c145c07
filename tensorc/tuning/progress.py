"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[str, float], object]  # takes a line of text, and the share that is done


@contextmanager
def progress_bar(is_wanted: bool | None) -> Iterator[Show]:
    """None shows it on a terminal and in a notebook."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if is_wanted is None else is_wanted):
        yield lambda text, share: None
        return
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # It is drawn between trials, since a thread that drew it would disturb their timing.
    with Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=console.is_terminal,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda text, share: bar.update(task, description=text, completed=share, refresh=True)
