PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEV_INSTALLED := .venv/dev-installed
RUNTIME := .rocm
LIBRARY := .kernels
PROGRAMS ?= 2000

.PHONY: demo runtime kernels test lint fuzz bench generate opcodes

demo: $(INSTALLED)
	$(BIN)/hrr-triage run fixtures/gather.hrr --no-replay --original-log fixtures/gather.log

runtime: $(RUNTIME)/installed

kernels: $(LIBRARY)/installed

# More workers than cores, since many tests wait on a clock.
test: $(DEV_INSTALLED)
	$(BIN)/python -m compileall -q triage playback_wrapper tests/support
	$(BIN)/pytest -n $$((3 * $$(getconf _NPROCESSORS_ONLN) / 2)) --maxprocesses 16 --dist worksteal

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(DEV_INSTALLED)
	$(BIN)/pytest -n auto --hypothesis-profile=fuzz tests/fuzz
	$(BIN)/python -m tests.soundness --count $(PROGRAMS)

bench: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks

generate: $(DEV_INSTALLED)
	$(BIN)/python -m tools.generate

opcodes: $(DEV_INSTALLED)
	$(BIN)/python -m tools.opcode_tables

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q triage playback_wrapper
	touch $@

$(DEV_INSTALLED): $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(RUNTIME)/installed:
	@command -v micromamba >/dev/null || { \
		echo "make runtime needs micromamba on PATH, to install HIP from conda-forge." >&2; exit 1; }
	rm -rf $(RUNTIME)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(RUNTIME)" \
		--override-channels --channel conda-forge hip-runtime-amd=6.3.3
	touch $@

# Only its GPU code is read. Nothing of it is imported.
$(LIBRARY)/installed: | $(INSTALLED)
	rm -rf $(LIBRARY)
	$(BIN)/pip install --quiet --no-deps --no-compile --only-binary :all: --target $(LIBRARY) \
		--python-version 3.11 --platform manylinux_2_32_x86_64 torch-scatter-rocm==2.1.2.post7
	touch $@
