"""Breaks long lines of generated code."""

import re

from codegen.scopes import INDENT

WIDTH = 120
_BRACKETS_AND_BREAKS = re.compile(r"[(\[{]|[)\]}]|, | (?=[-+?:|&] )")


def wrap(text: str) -> str:
    return "\n".join(line if len(line) <= WIDTH else _wrap_line(line) for line in text.split("\n"))


def _wrap_line(line: str) -> str:
    margin = line[: len(line) - len(line.lstrip())] + 2 * INDENT
    newline = " \\\n" if line.startswith("#") else "\n"
    lines = []
    while len(line) > WIDTH and (position := _best_break(line, len(margin))):
        lines.append(line[:position].rstrip())
        line = margin + line[position:]
    return newline.join([*lines, line])


def _best_break(line: str, margin: int) -> int | None:
    """The last of the least nested places that fill a good part of the line, commas first."""
    depth, places = 0, []
    for match in _BRACKETS_AND_BREAKS.finditer(line, 0, WIDTH - 1):
        if " " not in match[0]:
            depth += 1 if match[0] in "([{" else -1
        elif match.end() > margin + 24:
            places.append((-depth, match[0] == ", ", match.end()))
    return max(places)[-1] if places else None
