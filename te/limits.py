"""How large a declaration may be. docs/declaring.md states these, and past them it is refused."""

MAX_RANK = 32
MAX_SIZE = 2**48  # no tensor or run-time size is as large, which keeps every bound a finite integer
MAX_UNROLL = 1024  # copies of a stage's body
MAX_NESTING = 48  # blocks of a program
MAX_FORMULA = 100_000  # operations in one formula, each counted once; so this is its depth too
MAX_OPERATIONS = 10**6  # in one graph
MAX_SIZE_DEPTH = 64  # divisions, products, minima and maxima inside each other in a run-time size
MAX_SIZE_WEIGHT = 10_000  # those in all, when the size is written out
