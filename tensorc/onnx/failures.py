"""Gathering what went wrong at each node of a model into one error."""

from collections.abc import Sequence

from onnx import NodeProto

from te.errors import Error
from tensorc.onnx.errors import MissingError, ModelError, UnknownValueError, UnsupportedError
from tensorc.onnx.ordering import label


class Failures:
    def __init__(self) -> None:
        # The places that failed, for each kind of place and error.
        self._found: dict[tuple[str, str], tuple[Exception, list[str]]] = {}

    def add(self, node: NodeProto, within: Sequence[str], error: Exception) -> None:
        place = " in ".join((label(node), *within[:1], *within[1:][-1:]))
        self.add_at(place, f"{node.domain}.{node.op_type}", error)

    def add_at(self, place: str, kind: str, error: Exception) -> None:
        self._found.setdefault((kind, str(error)), (error, []))[1].append(place)

    def report(self) -> None:
        """Raise what the user must mend first: all that is unsupported, or else the first fault."""
        unsupported, unknown, inputs = [], [], set[str]()
        for error, places in self._found.values():
            more = f" and {len(places) - 1} more" if len(places) > 1 else ""
            if isinstance(error, UnknownValueError):
                unknown.append(f"{places[0]}{more}: {error}")
                inputs |= error.inputs
            elif isinstance(error, UnsupportedError):
                unsupported.append(f"{places[0]}{more}: {error}")
        if unsupported:
            is_final = any(isinstance(error, MissingError) for error, _ in self._found.values())
            kind = MissingError if is_final else UnsupportedError
            raise kind("\n  ".join(("the model is not supported:", *unsupported)))
        if unknown:
            raise UnknownValueError("\n".join(unknown), inputs)
        for error, places in self._found.values():
            if isinstance(error, Error):
                raise type(error)(f"{places[0]}: {error}") from error
            raise ModelError(
                f"{places[0]}: its inputs or attributes are not valid ({error!r})"
            ) from error
