PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo serve test lint bench

demo: $(VENV)/.has-base
	$(BIN)/cac-edge demo

serve: $(VENV)/.has-web
	test -f cac-edge-demo/belt.mp4 || $(BIN)/cac-edge demo
	$(BIN)/cac-edge serve cac-edge-demo/belt.mp4 --config cac-edge-demo/setup.yaml

test: $(VENV)/.has-test
	$(BIN)/pytest

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/pytest benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# OpenCV's desktop build needs libGL, which servers and containers often lack.
$(VENV)/.has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/pip install --quiet --force-reinstall --no-deps opencv-python-headless
	touch $@

$(VENV)/.has-test $(VENV)/.has-bench $(VENV)/.has-web: $(VENV)/.has-%: $(VENV)/.has-base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
