# Each target sets up the virtual environment with the extras that it needs, and no more.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The slow tests lie close together, so an idle worker must be able to take another's.
PYTEST = $(BIN)/python -m pytest -n auto --dist worksteal
# A kernel that hangs then fails its test, and shows where.
NO_HANGS = -o faulthandler_timeout=240 -o faulthandler_exit_on_timeout=true
ARGS ?=
ROUTES ?=

.PHONY: demo test test-system test-operators test-onnx test-install test-all fuzz lint bench models resnet clean

demo: $(VENV)/installed-pocl
	$(BIN)/python examples/demo.py

test: $(VENV)/installed-test
	$(PYTEST) $(NO_HANGS) -m "not system_tools" $(ARGS)

# The tests that need Clang, qemu and the other tools that .ci/run installs.
test-system: $(VENV)/installed-test
	$(PYTEST) -m system_tools $(ARGS)

# Every case of every operator, compiled for C and both OpenCL families.
test-operators: $(VENV)/installed-test
	TENSORC_TEST_ALL=1 $(PYTEST) tests/operators $(ARGS)

# All of ONNX's own node tests, on both targets.
test-onnx: $(VENV)/installed-test
	$(BIN)/python -m tests.onnx.node_tests --target c $(ARGS)
	$(BIN)/python -m tests.onnx.node_tests --target opencl $(ARGS)

# Installs a wheel, an sdist and a git URL into clean environments, and runs the main job in each.
# ROUTES may choose among wheel, sdist and git.
test-install: $(VENV)/installed-lint
	$(BIN)/python -m tools.check_install $(ROUTES)

# Whole tables and thousands of fresh random cases. This takes hours.
test-all: $(VENV)/installed-test
	TENSORC_TEST_ALL=1 $(PYTEST) $(ARGS)

# Random programs, schedules and files, against the evaluator. See docs/fuzzing.md.
fuzz: $(VENV)/installed-test
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Downloads real networks, then checks and times them beside ONNX Runtime and OpenVINO.
models: $(VENV)/installed-models
	$(BIN)/python -m benchmarks models models_sizes models_opencl $(ARGS)

resnet: $(VENV)/installed-bench
	$(BIN)/python examples/resnet18.py $(ARGS)

clean:
	rm -rf $(VENV) build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Where Python may not write bytecode, every import would be slow without it. pip would compile on
# one core, with the packages' own tests, and would leave out an editable install.
$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[pocl,$*]"
	$(BIN)/python -m compileall -q -j0 -x 'site-packages/.*/tests/' $(VENV)/lib te schedules codegen targets tensorc
	touch $@
