# Each target installs what it needs into $(VENV) first.
VENV ?= .venv
BIN := $(VENV)/bin
# Processes of `make test`; 0 runs it in one. Many tests mostly wait, so three suit two cores.
JOBS ?= 3
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Many images set this, and each of the hundreds of processes that the tests start would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-kafka lint chaos soak bench

help:
	@echo "make demo   run the product with a simulated audience"
	@echo "make test   run the tests against real servers on loopback"
	@echo "make test-kafka  run the streaming tests on Apache Kafka; needs Java, Maven and Go"
	@echo "make lint   run ruff, mypy, import-linter and deptry"
	@echo "make chaos  feed a log through 100 seeded faults and compare with an undisturbed run"
	@echo "make soak   watch memory and latency under steady load"
	@echo "make bench  measure speed beside other recommenders"
	@echo 'Pass options with ARGS, as in: make demo ARGS="--seconds 60"'

demo: $(VENV)/.installed
	$(BIN)/stream-rec demo $(ARGS)

# A file's tests share servers, so each file goes whole to one process.
test test-kafka: $(VENV)/.installed-dev
	$(BIN)/python -m tests.support.warmup
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/python -m pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder $(SUITE) $(ARGS)

# Each process has brokers of its own, which use CPU even when idle.
test-kafka: JOBS = 2
test-kafka: SUITE = --kafka

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry stream_rec workers
	$(BIN)/deptry tests benchmarks examples --ignore DEP002,DEP004

chaos: $(VENV)/.installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

soak: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(or $(PYTHON),$(error stream-rec needs Python 3.11 to 3.13; name one with PYTHON=)) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing stream-rec into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing stream-rec and its development tools into $(VENV)"
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
