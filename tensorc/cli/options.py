"""The options that the commands share, and how any failure becomes one message."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from typing import Any

import click

import tensorc
from tensorc.cli.arrays import parse_array
from tensorc.cli.sources import Source, by_name, parse_shape, parse_value

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class Commands(click.Group):
    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.commands and not context.resilient_parsing and name[:1] != "-":
            context.fail(f"there is no command {name!r}; use one of {', '.join(self.commands)}")
        return super().get_command(context, name)

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda text, *_: click.echo(f"Warning: {text}", err=True)
                return super().invoke(context)
        except BrokenPipeError:  # which click ends on quietly
            raise
        except (tensorc.Error, OSError) as error:
            raise click.ClickException(str(error)) from None
        except MemoryError as error:
            raise click.ClickException(str(error) or "there is not enough memory") from None


def _pairs(parse: Callable[[str], Any]) -> Callable[..., dict[str, Any]]:
    def convert(_: click.Context, option: click.Parameter, words: Sequence[str]) -> dict[str, Any]:
        pairs = []
        for word in words:
            name, equals, value = word.partition("=")
            try:
                if not equals or not name.strip():
                    raise ValueError(f"{word!r} is not NAME=VALUE")
                pairs.append((name.strip(), parse(value.strip())))
            except ValueError as error:
                raise click.BadParameter(str(error)) from None
        return by_name(pairs, option.opts[0])

    return convert


def _with(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def source(command: Command) -> Command:
    """Passes the command a `Source`."""

    @_with(
        click.argument("source"),
        click.option(
            "--shape",
            "shapes",
            multiple=True,
            metavar="NAME=SHAPE",
            callback=_pairs(parse_shape),
            help="An input's shape, as x=1,3,224,224, or a named size, as batch=1.",
        ),
        click.option(
            "--value",
            "values",
            multiple=True,
            metavar="NAME=VALUE",
            callback=_pairs(parse_array),
            help="Makes an ONNX input a constant, as shape=[3,2] or shape=FILE.npy.",
        ),
        click.option(
            "--padded", is_flag=True, help="Pad ONNX outputs whose size depends on the data."
        ),
        click.option(
            "--arg",
            "keywords",
            multiple=True,
            metavar="NAME=VALUE",
            callback=_pairs(parse_value),
            help="A keyword argument for the Python function.",
        ),
        click.option("--function", metavar="NAME", help="Which one, if SOURCE has several."),
    )
    @wraps(command)
    def wrapper(source: str, **given: Any) -> None:
        own = {field.name: given.pop(field.name) for field in fields(Source)[1:]}
        command(source=Source(source, **own), **given)

    return wrapper


def target(
    names: Sequence[str], *, takes_several: bool = False, keeps_name: bool = False
) -> Decorator:
    """Passes the command a `target` as `build` or `export` takes it, and `winograd`.

    With `keeps_name`, a plain "opencl" opens no device, since a cluster's may be meant.
    """

    def decorate(command: Command) -> Command:
        @_with(
            click.option(
                "--target",
                "-t",
                "chosen",
                type=click.Choice(names, case_sensitive=False),
                multiple=True,
                help="The default is c, for this machine."
                + " Repeat it for several variants in one library." * takes_several,
            ),
            click.option("--device", help="An OpenCL device, by index or part of its name."),
            click.option(
                "--family", type=click.Choice(["cpu", "gpu"]), help="Force these OpenCL schedules."
            ),
            click.option("--winograd/--no-winograd", default=True, help="For convolutions."),
        )
        @wraps(command)
        def wrapper(chosen: Sequence[str], device: Any, family: Any, **others: Any) -> None:
            chosen = list(dict.fromkeys(chosen))
            if len(chosen) > 1 and not takes_several:
                raise click.UsageError("give one --target")
            if len(chosen) > 1 and not all(x.startswith(("x86-64", "aarch64")) for x in chosen):
                raise click.UsageError("give one --target, or several variants of x86-64 or Arm")
            if chosen == ["opencl"] and keeps_name and not (device or family):
                command(target="opencl", **others)
            elif chosen == ["opencl"] or (not chosen and (device or family)):
                index = int(device) if device and device.isdecimal() else device
                command(target=tensorc.OpenCL(index, family=family), **others)
            elif device or family:
                raise click.UsageError("--device and --family are for --target opencl")
            else:
                command(target=chosen if chosen[1:] else (*chosen, "c")[0], **others)

        return wrapper

    return decorate


def _sizes(_: click.Context, option: click.Parameter, words: Sequence[str]) -> list[dict[str, int]]:
    """`n=16,128 m=4` is two sets of sizes."""
    named = _pairs(parse_shape)(_, option, words)
    lists = {name: [value] if isinstance(value, int) else value for name, value in named.items()}
    count = max(map(len, lists.values()), default=0)
    if any(len(values) not in (1, count or 1) for values in lists.values()):
        raise click.BadParameter("give each size one value, or as many as the others have")
    return [{name: x[n % len(x)] for name, x in lists.items()} for n in range(count)]


sizes = click.option(
    "--size",
    "sizes",
    multiple=True,
    metavar="NAME=SIZES",
    callback=_sizes,
    help="What a run-time size is tuned at, as n=128 or n=16,128.",
)
records = click.option(
    "--records",
    multiple=True,
    metavar="FILE",
    callback=lambda _, __, files: list(files) or None,
    help="Use the winners that `tensorc tune` has written here.",
)
inputs = _with(
    click.argument("files", nargs=-1, metavar="[INPUTS]..."),
    click.option("--cast", "casts", is_flag=True, help="Convert arrays to the inputs' types."),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
