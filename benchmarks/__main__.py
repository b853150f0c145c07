import os
import sys

# These can hold NumPy's BLAS to a slower kernel than the processor's own, which would flatter us.
# It reads them as it loads, so they have to go before the import.
for override in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(override, None)

if __name__ == "__main__":
    from benchmarks.cli import main

    sys.exit(main())
