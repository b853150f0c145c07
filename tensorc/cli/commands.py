"""The commands. docs/command-line.md is their manual."""

import re
import shlex
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import tensorc
from targets import cache
from targets.c import host, toolchain
from targets.c.named import GROUPS, VARIANTS, host_variant
from targets.kernel import Kernel
from te.dtypes import Array
from te.signature import Signature
from tensorc import driver
from tensorc.cli import arrays, options
from tensorc.cli.output import progress, report, table
from tensorc.cli.sources import Source
from tensorc.cli.tuning import tune
from tensorc.recipes import Recipe

_HERE = ("c", "opencl")
_FEWEST_RUNS = 3


@click.group(cls=options.Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(tensorc.__version__, prog_name="tensorc")
def main() -> None:
    """Compile tensor programs to C or OpenCL, and run them.

    A SOURCE is model.onnx, or file.py:function where the function returns (inputs, outputs).
    """


main.add_command(tune)


@main.command("compile")
@options.source
@click.option("--output", "-o", "folder", metavar="FOLDER", help="The default is the name.")
@click.option("--name", help="Of the C function and its files. The default comes from SOURCE.")
@options.target([*_HERE, *GROUPS, *VARIANTS], takes_several=True)
@options.records
@click.option("--threads", type=click.Choice(["pool", "host", "none"]), help="Which run the work.")
@click.option("--cores", type=int, help="How many cores the work is cut for.")
@click.option("--weights", type=click.Choice(["binary", "text"]), help="How they are linked in.")
@options.as_json
def compile_(
    source: Source, folder: str | None, name: str | None, as_json: bool, **how: Any
) -> None:
    """Export SOURCE as a folder of C, which make builds."""
    from tensorc.aot.folder import as_path, read_manifest

    source.refuse_shapes()
    name = _library_name(source.name) if name is None else name
    path = as_path(name if folder is None else folder)
    with progress(f"Reading {source.text}") as say:
        functions = source.declarations()
        if lone := functions.get(""):
            tensorc.export(*lone[:2], path, name, schedule=lone.schedule, progress=say, **how)
        else:
            tensorc.export_library(functions, path, name, progress=say, **how)
    manifest = read_manifest(path) or {}
    symbols = [function["symbol"] for function in manifest["functions"].values()]
    result = {
        "folder": str(path),
        "name": name,
        "functions": symbols,
        "files": [*manifest["files"]],
    }
    text = (
        f"Wrote {path / name}.h and its sources. Build them with: make -C {shlex.quote(str(path))}"
    )
    report(result, text, as_json=as_json)


def _library_name(text: str) -> str:
    from tensorc.aot.names import check_library_name

    try:
        return check_library_name(re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_"))
    except tensorc.SettingError as error:
        raise click.ClickException(f"{error} (pass --name)") from None


@main.command()
@options.source
@options.inputs
@click.option("--output", "-o", type=Path, metavar="FILE", help="A .npy or .npz for the outputs.")
@options.target(_HERE)
@options.records
@options.as_json
def run(
    source: Source,
    files: Sequence[str],
    casts: bool,
    output: Path | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Run SOURCE, or a built export, and describe its outputs.

    INPUTS are .npy files in order, NAME=FILE.npy, or a .npz with the inputs' names.
    """
    source.refuse_shapes()
    with progress(f"Reading {source.text}") as say:
        declared, build = _open(source, **how)
        given = arrays.read_inputs(files, declared.inputs, casts=casts, output=output)
        if output:
            arrays.check_output(output, len(declared.outputs))
        say("Compiling")
        kernel = build()
        say("Running")
        results = dict(zip(arrays.unique_names(kernel.outputs), _call(kernel, given), strict=True))
        if output:
            arrays.write_outputs(output, results)
    rows = [arrays.summary(name, array) for name, array in results.items()]
    text = table([list(rows[0]), *(list(row.values()) for row in rows)])
    report({"outputs": rows, "file": output and str(output)}, text, as_json=as_json)


@main.command()
@options.source
@options.inputs
@options.target(_HERE)
@options.records
@click.option("--seconds", type=click.FloatRange(0, 3600), default=1.0, help="How long to time it.")
@click.option("--runs", type=click.IntRange(1), help="How many calls to time, instead.")
@click.option("--profile/--no-profile", default=True, help="Time each step too.")
@options.as_json
def bench(
    source: Source,
    files: Sequence[str],
    casts: bool,
    seconds: float,
    runs: int | None,
    profile: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Time SOURCE or a built export, on INPUTS or on made-up arrays."""
    if files:
        source.refuse_shapes()
    with progress(f"Reading {source.text}") as say:
        declared, build = _open(source, **how)
        if files:
            given = arrays.read_inputs(files, declared.inputs, casts=casts)
        else:  # a model has taken its shapes already
            given = arrays.made_up(declared.inputs, {} if source.is_model else source.shapes)
        say("Compiling")
        start = time.perf_counter()
        kernel = build()
        result: dict[str, Any] = {"build_seconds": time.perf_counter() - start}
        say("Timing")
        times = _times(kernel, given, seconds, runs)
        steps = kernel.profile(*given, runs=runs) if profile and not source.is_export else None
    median, least = statistics.median(times), min(times)
    result |= {"runs": len(times), "median_seconds": median, "min_seconds": least}
    result["steps"] = None if steps is None else [row._asdict() for row in steps]
    text = f"median {median * 1e3:.4f} ms, best {least * 1e3:.4f} ms, of {len(times)} calls"
    report(result, text if steps is None else f"{steps}\n\n{text}", as_json=as_json)


def _open(source: Source, target: Any, **how: Any) -> tuple[Any, Callable[[], Kernel]]:
    """Something with `inputs` and `outputs`, so that mistakes show before a long build does."""
    if source.is_export:
        if target != "c" or not how["winograd"] or how["records"]:
            raise click.UsageError(f"{source.text} is an export, so its target and code are fixed")
        kernel = tensorc.load(source.path, source.function)
        return kernel, lambda: kernel
    inputs, outputs, schedule = source.declaration()
    signature = Signature(inputs, outputs)
    return signature, lambda: tensorc.build(inputs, outputs, target, schedule=schedule, **how)


def _call(kernel: Kernel, given: Sequence[Array]) -> tuple[Array, ...]:
    results = kernel(*given)
    return results if isinstance(results, tuple) else (results,)


def _times(kernel: Kernel, given: Sequence[Array], seconds: float, runs: int | None) -> list[float]:
    out, times = kernel(*given), list[float]()
    deadline = time.perf_counter() + (0 if runs else seconds)
    while len(times) < (runs or _FEWEST_RUNS) or time.perf_counter() < deadline:
        start = time.perf_counter()
        kernel(*given, out=out)
        times.append(time.perf_counter() - start)
    return times


@main.command()
@options.source
@click.argument("what", type=click.Choice(["loops", "c", "opencl"], False), required=False)
@options.target([*_HERE, *VARIANTS])
@options.records
@options.as_json
def show(
    source: Source, what: str | None, target: Any, winograd: bool, records: Any, as_json: bool
) -> None:
    """Print the scheduled loops of SOURCE, or its C or OpenCL. The default is the target's code."""
    source.refuse_shapes()
    if what == "opencl" and target == "c":
        target = tensorc.OpenCL()
    language = "opencl" if isinstance(target, tensorc.OpenCL) else "c"
    if what not in (None, "loops", language):
        raise click.UsageError(f"the code of this target is {language}, and not {what}")
    with progress(f"Reading {source.text}") as say:
        inputs, outputs, schedule = source.declaration()
        signature = Signature(inputs, outputs)
        say("Generating")
        recipe = driver.aimed(Recipe.of(schedule, winograd, records), target)
        if what == "loops":
            text = str(recipe.for_signature(signature, tensorc.machine(target)))
        elif language == "opencl":
            text = driver.build_signature(signature, target, recipe).source
        else:
            text = driver.emit(signature, tensorc.machine(target), recipe)[0]["source"]
    report({what or language: text}, text.rstrip("\n"), as_json=as_json)


@main.command()
@options.as_json
def devices(as_json: bool) -> None:
    """List this machine's CPU and OpenCL devices, and the targets of an export."""
    machine, compiler = host.machine(), None
    with suppress(tensorc.CompileError):
        compiler = shlex.join(toolchain.find_compiler().command)
    cpu = {
        "variant": host_variant(machine).name,
        "instruction_sets": host.instruction_sets(),
        "threads": tensorc.num_threads(),
        "compiler": compiler,
    }
    opencl = tensorc.opencl_devices()
    targets = {name: f"{', '.join(members)} in one library" for name, members in GROUPS.items()}
    targets |= {name: variant.description for name, variant in VARIANTS.items()}
    rows = [("c", f"{cpu['variant']}, {cpu['threads']} threads, {compiler or 'no C compiler'}")]
    rows += [(f"opencl --device {n}", label) for n, label in enumerate(opencl)]
    rows += [("opencl", "no device was found")] * (not opencl)
    text = (
        f"Here:\n{table(rows)}\n\nFor `tensorc compile --target` too:\n{table([*targets.items()])}"
    )
    report({"cpu": cpu, "opencl": opencl, "export_targets": targets}, text, as_json=as_json)


@main.command("cache")
@click.option("--clear", is_flag=True, help="Delete the compiled kernels first.")
@options.as_json
def cache_(clear: bool, as_json: bool) -> None:
    """Show where compiled kernels are kept, and how much room they take."""
    if clear:
        cache.trim(0)
    folder, limit, sizes = cache.folder(), cache.limit(), [x.size for x in cache.entries()]
    result = {"folder": str(folder), "entries": len(sizes), "bytes": sum(sizes), "limit": limit}
    text = f"{folder}: {len(sizes)} entries, {sum(sizes) / 2**20:.1f} of {limit / 2**20:g} MB"
    report(result, text, as_json=as_json)
