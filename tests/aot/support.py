"""Building exports, and running C programs that use them."""

import os
import platform
import subprocess

import numpy as np
import pytest

from te.signature import Signature, shape_of

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
CC = os.environ.get("CC") or "cc"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def run(*command, cwd=None, **environment):
    """What the command prints. It must succeed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{command} gave {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def make(folder, *goals, flags=(), **variables):
    variables["CFLAGS"] = " ".join([*WARNINGS, *flags])
    run("make", "--silent", *goals, *(f"{k}={v}" for k, v in variables.items()), cwd=folder)
    return folder


def run_example(command, inputs, outputs, arrays, scratch):
    """The outputs that an export's example program writes for these arrays."""
    signature = Signature(inputs, outputs)
    sizes = signature.solve(arrays)
    files = [scratch / f"array{n}.bin" for n in range(len(arrays) + len(signature.outputs))]
    for array, file in zip(arrays, files, strict=False):
        file.write_bytes(array.tobytes())
    from_shapes = [value for size, value in sizes.items() if not hasattr(size, "operands")]
    run(*command, *from_shapes, *files)
    return [
        np.frombuffer(file.read_bytes(), tensor.dtype).reshape(shape_of(tensor, sizes))
        for tensor, file in zip(signature.outputs, files[len(arrays) :], strict=True)
    ]


def link(program, source, *folders, compiler=CC, flags=(), libraries=()):
    """Builds a program from its text and the static libraries of built exports."""
    file = program.with_suffix(".cpp" if "++" in compiler else ".c")
    file.write_text(source)
    includes = [f"-I{folder}" for folder in folders]
    archives = [archive for folder in folders for archive in folder.glob("lib*.a")]
    options = [*WARNINGS, "-pedantic", *flags, *includes, "-o", program]
    run(*compiler.split(), *options, file, *archives, *libraries, "-lm", "-pthread")
    return program


def contents(folder):
    return {x.name: x.read_bytes() for x in sorted(folder.iterdir()) if not x.is_dir()}
