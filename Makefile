ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
LOWEST_VENV := build/lowest-venv

.PHONY: all adapter chromium test test-unit test-lowest bench lint wheel

all: adapter
	$(BIN)/codegen build
	$(BIN)/codegen verify Gelu SwiGLU GatedAdd

.venv/ready: pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || tools/apt-install "Python cannot make a venv" python3-venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

adapter: .venv/ready
	@$(BIN)/codegen adapters >/dev/null 2>&1 || \
	  tools/apt-install "No WebGPU adapter was found, so lavapipe will be used" mesa-vulkan-drivers libvulkan1
	$(BIN)/codegen adapters

node_modules/.ready: package-lock.json
	@command -v npm >/dev/null || { echo "The tests need Node.js 20.19 or newer, with npm." >&2; exit 2; }
	npm ci --no-audit --no-fund
	touch $@

chromium:
	@[ "$$(uname)" != Linux ] || command -v "$${CHROMIUM:-chromium}" >/dev/null || \
	  tools/apt-install "The tests and benchmarks need Chromium and its SwiftShader driver" chromium

test: adapter chromium node_modules/.ready
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# The tests that need no adapter, browser or network.
test-unit: .venv/ready
	$(BIN)/pytest tests/unit

# Tests the lowest version of each dependency that pyproject.toml allows and that has a wheel for this Python.
test-lowest: adapter
	$(BIN)/uv venv --quiet --clear --python .venv $(LOWEST_VENV)
	$(BIN)/uv pip install --python $(LOWEST_VENV) --resolution lowest-direct --only-binary :all: -r pyproject.toml
	$(BIN)/uv pip install --quiet --python $(LOWEST_VENV) hypothesis pytest pytest-xdist
	$(LOWEST_VENV)/$(SCRIPTS)/python -m pytest tests/publish/test_workflow.py tests/publish/test_retries.py

bench: adapter chromium node_modules/.ready
	CHROMIUM_GPU=1 $(BIN)/python -m benchmarks.peers

lint: .venv/ready node_modules/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx biome ci --error-on-warnings
	npx tsc

wheel: .venv/ready
	$(BIN)/python -m build --wheel --outdir build/wheels
