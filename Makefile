PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# Where Python may not keep bytecode, as in many containers, every command would compile torch again.
BYTECODE := $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)

.PHONY: install demo test lint lock

install: $(READY)

demo: $(READY)
	$(BIN)/attribution demo

# The references are computed on the CPU. `python -m benchmarks.gpu tests` runs the tests that need a card.
test: $(READY)
	CUDA_VISIBLE_DEVICES=-1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Keeps the versions that still fit pyproject.toml. Delete constraints.txt first to take the newest.
lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet $(BYTECODE) --python $(BIN)/python --constraints constraints.txt --editable ".[dev]"
	touch $@
