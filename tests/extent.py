"""How much is tested. TENSORC_TEST_ALL=1 takes the big tables whole, and draws new examples."""

import os

import pytest

IS_WHOLE = os.environ.get("TENSORC_TEST_ALL") == "1"
long = pytest.mark.skipif(not IS_WHOLE, reason="only in make test-all")
