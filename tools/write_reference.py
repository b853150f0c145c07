"""Writes the operator reference from the docstrings, and the porting table from the test cases.

Run `python -m tools.write_reference` after changing either. A test fails until you do.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path

from te import ops
from te.usage import signature_of
from tests.operators.table import all_cases

DOCS = Path(__file__).parents[1] / "docs"
FRAMEWORKS = {"nnvm": "NNVM", "tensorflow": "TensorFlow", "csinn": "CSI-NN", "odla": "ODLA"}
NOTICE = "<!-- Written by `python -m tools.write_reference`. -->"


def pages() -> dict[Path, str]:
    parts = {"reference.md": _reference(), "porting.md": _porting()}
    return {DOCS / name: "\n\n".join((NOTICE, *blocks)) + "\n" for name, blocks in parts.items()}


def _reference() -> Iterator[str]:
    yield "# Operator reference"
    yield "Every function of `tensorc.ops`. [Operators](operators.md) has the shared rules."
    yield "\n".join(
        f"- **{_title(family)}:** "
        + ", ".join(f"[{name}](#{name})" for name in sorted(family.__all__))
        for family in ops.FAMILIES
    )
    for family in ops.FAMILIES:
        yield f"## {_title(family)}"
        for name in sorted(family.__all__):
            function = getattr(ops, name)
            assert function.__doc__, f"{name} needs a docstring"
            yield f"### {name}"
            yield f"`{name}{_signature(function)}`"
            yield inspect.cleandoc(function.__doc__)


def _title(family: object) -> str:
    return family.__name__.rpartition(".")[2].capitalize()


def _signature(function: object) -> str:
    signature = signature_of(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _porting() -> Iterator[str]:
    yield "# Porting from NNVM, TensorFlow, CSI-NN and ODLA"
    yield (
        "Each row is a call of [`tensorc.ops`](reference.md) with that operator's meaning, written "
        "with its parameters. The tests run these very calls against independent oracles."
    )
    rows = {case.source: case for case in reversed(all_cases()) if case.source}
    for key, title in FRAMEWORKS.items():
        yield f"## {title}"
        lines = ["| Operator | Call | Note |", "|---|---|---|"]
        for (framework, name), case in sorted(rows.items(), key=lambda row: row[0]):
            if framework == key:
                cells = (f"`{name}`", f"`{' '.join(case.text.split())}`", case.note)
                lines.append("| " + " | ".join(x.replace("|", r"\|") for x in cells) + " |")
        yield "\n".join(lines)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
