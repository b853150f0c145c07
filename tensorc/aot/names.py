"""Users' names in an export. Its own name must be fit for C, and all others stay mere text."""

import ctypes
import re
from collections.abc import Iterable

from codegen.names import Names
from te.errors import SettingError
from te.index import Kind

_MAX_NAME = 64
_MAX_TEXT = 1000  # characters; C99 promises strings of 4,095 bytes
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if import inline int long module mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast requires restrict return
    short signed sizeof static static_assert static_cast std struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile while xor xor_eq
""".split()  # noqa: SIM905
_MACROS = """
    I EOF L_ctermid L_tmpnam NULL P_tmpdir assert errno linux math_errhandling noreturn offsetof
    sched_priority stderr stdin stdout unix
""".split()  # noqa: SIM905
# What the system's headers define and its libraries do not. A parameter may have these names.
_DECLARED = """
    BUFSIZ FILE INFINITY NAN fd_mask fd_set fpclassify iscanonical iseqsig isfinite isgreater
    isgreaterequal isless islessequal islessgreater isnormal issignaling issubnormal isunordered
    iszero jmp_buf signbit u_char u_int u_long u_short uint ulong unreachable ushort va_arg va_copy
    va_end va_list va_start
""".split()  # noqa: SIM905
_INDEX_FUNCTIONS = [f"index_{kind.name.lower()}" for kind in Kind if kind > Kind.PRODUCT]
# `NAME.h` or `libNAME.a` would hide the system's, or CMake keeps the target's name for itself.
_FILES = """
    alloca complex ctype endian features fenv inttypes limits locale math pthread sched stdalign
    stdarg stdatomic stdbool stddef stdint stdio stdlib string strings threads unistd wchar
    c m dl rt gcc opencl main all clean help install preinstall edit_cache rebuild_cache
""".split()  # noqa: SIM905


def check_spelling(name: object, role: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name):
        raise SettingError(
            f"the name of {role} must start with an ASCII letter, and have only letters, digits "
            f"and single underscores between them, but is {name!r}"
        )
    if len(name) > _MAX_NAME:
        raise SettingError(f"the name of {role} may have {_MAX_NAME} characters, not {len(name)}")
    return name


def check_library_name(name: object) -> str:
    name = check_spelling(name, "an export")
    if name.lower() in _FILES:
        raise _taken(
            name, "C compilers, their libraries or CMake have a file or target of that name"
        )
    check_symbols([name])
    return name


def check_symbols(symbols: Iterable[str]) -> None:
    """These must be free to be declared, once each, in any program."""
    seen, system = set(), ctypes.CDLL(None)
    for symbol in symbols:
        if symbol in (*_KEYWORDS, *_MACROS, *_DECLARED) or symbol.endswith("_t"):
            raise _taken(symbol, "it means something else in C or C++")
        if re.match(r"tc($|_)", symbol, re.IGNORECASE):
            raise _taken(symbol, "tensorc's own names start with tc_")
        if hasattr(system, symbol):
            raise _taken(symbol, "it would replace the C library's function")
        if symbol in seen or symbol in ("workspace", *_INDEX_FUNCTIONS):
            raise _taken(symbol, "the library would declare it twice")
        seen.add(symbol)


def constant_prefix(name: str) -> str:
    """What the header's constants start with. <unistd.h> has taken `F_OK` and its kin."""
    return name.upper() + "_LIB" * (len(name) == 1)


def _taken(name: str, reason: str) -> SettingError:
    return SettingError(f"an export cannot use the name {name!r}, since {reason}; choose another")


def parameter_names(public: Iterable[str]) -> Names:
    """Hands out names that hide none of `public`, and that C++ accepts too."""
    names = Names()
    for word in (*_KEYWORDS, *_MACROS, "session", "free", *public):
        names.fresh(word)
    return names


def as_string(text: str) -> str:
    """A C literal for the text in UTF-8. `?` is escaped, since it may begin a trigraph."""
    data = _shortened(text).encode(errors="backslashreplace")
    parts = (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in data)
    return '"' + "".join(f"\\{part}" if part in '"\\?' else part for part in parts) + '"'


def as_comment(text: str) -> str:
    """Text on one line that cannot end a C comment, begin one, or splice lines."""
    printable = "".join(x if x.isprintable() and x != "\\" else "?" for x in _shortened(text))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable)


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
