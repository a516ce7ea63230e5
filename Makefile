VERSION := $(file < .python-version)
PYTHON ?= $(or $(shell command -v python$(VERSION)),python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements.lock
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: setup demo test test-fast test-cluster lint models bench lock

setup: .venv/.core

demo: setup
	$(BIN)/tocsin demo

test: .venv/.dev
	$(PYTEST)

test-fast: .venv/.dev
	$(PYTEST) -m "not slow"

# Real HDFS, YARN, Hive, Flume, Sqoop and PostgreSQL, which it fetches and runs on loopback.
test-cluster: .venv/.dev
	$(BIN)/pytest tests/cluster

lint: .venv/.dev
	.ci/lint

# Rebuilds the shipped models from seed 0. Needs the public data in $TOCSIN_DATA.
models: .venv/.dev
	$(BIN)/tocsin train filter --output tocsin/shipped
	$(BIN)/tocsin train forecaster --output tocsin/shipped

bench: .venv/.dev
	$(INSTALL) --group bench
	set -e; for name in filter reader detection places collect_and_deliver discovery brief \
		pipeline scale growth stream crash; do \
		$(BIN)/python -m benchmarks.$$name; done
	set -e; for posts in 1000 1000000 10000000; do \
		$(BIN)/python -m benchmarks.dashboard --posts $$posts; done

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version $(VERSION) --no-header --no-annotate \
		--all-extras --group dev --group bench --output-file requirements.lock pyproject.toml

$(BIN)/uv: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 14) else \
		"tocsin needs Python 3.14 or newer. Name one: make PYTHON=/path/to/python")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv

.venv/.core: .python-version pyproject.toml setup.py requirements.lock | $(BIN)/uv
	$(INSTALL) --editable .
	$(BIN)/tocsin prepare
	touch $@

.venv/.dev: .venv/.core
	@$(BIN)/python -V | grep -qF ' $(VERSION).' || { echo "TensorFlow has no build for this" \
		"Python. Install Python $(VERSION), delete .venv, and run make again." >&2; exit 1; }
	$(INSTALL) --editable '.[airflow,train]' --group dev
	touch $@
