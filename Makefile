# Every target sets up what it needs. PyTorch and the other peers get an environment of their
# own, because TVM imports PyTorch wherever it finds it, which is slow and takes memory.
PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
RAY := .venv-ray/bin
# Kaldi's programs go last on PATH, so that its folder hides no other program.
WITH_KALDI := PATH="$$PATH:$(CURDIR)/.venv-kaldi/bin"
ON_CUDA := tests/ops tests/api $(wildcard tests/compiler/test_random_*.py) tests/models/test_bert.py
ON_CUDA += tests/grad/test_composition.py

.PHONY: demo test lint format test-slow test-install bench bench-ragged bench-startup bench-memory
.PHONY: test-long test-ray test-cuda gpu-check bench-training bench-tuning schedules ship
.PHONY: benchmarks bench-models bench-nnet2 bench-reader bench-converted

demo: .venv/.hub
	$(BIN)/python tutorials/semantic_search.py

ship: .venv/.dev
	$(BIN)/python tutorials/ship_a_model.py

test: .venv/.dev
	$(BIN)/pytest -n auto

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

test-long: .venv/.dev
	$(BIN)/pytest -n auto -m long $(ARGS)

test-slow: .venv-peers/.transformers .venv-kaldi
	$(WITH_KALDI) $(PEERS)/pytest -m slow tests/slow tests/test_docs.py

# Every source that these tests give to the emulator is then built by the real nvcc.
test-cuda: export EMULATOR_SOURCES := $(CURDIR)/build/cuda-sources
test-cuda: .venv/.dev
	rm -rf "$$EMULATOR_SOURCES" && mkdir -p "$$EMULATOR_SOURCES"
	$(BIN)/pytest -n auto $(ARGS) -m 'not slow' tests/cuda
	$(BIN)/pytest -n auto $(ARGS) --cuda $(ON_CUDA)
	$(BIN)/pytest -n auto $(ARGS) --cuda -m 'not slow' tests/grad/test_semantics.py
	PYTHONPATH=tests $(BIN)/python -m emulator.nvcc "$$EMULATOR_SOURCES"

test-ray: .venv-ray/.ray
	$(RAY)/pytest -m ray tests/cluster $(ARGS)

test-install:
	PYTHON=$(PYTHON) .ci/check-install

benchmarks: .venv/.dev .venv-peers/.engines .venv-peers/.ragged .venv-kaldi
	$(WITH_KALDI) $(BIN)/python -m benchmarks --peer-python $(PEERS)/python $(ARGS)

bench-models: .venv/.hub .venv-peers/.engines
	$(BIN)/python -m benchmarks.models --peer-python $(PEERS)/python $(ARGS)

bench: .venv/.hub .venv-peers/.engines
	$(BIN)/python -m benchmarks.encoder --peer-python $(PEERS)/python $(ARGS)

bench-ragged: .venv/.hub .venv-peers/.ragged
	$(BIN)/python -m benchmarks.ragged --peer-python $(PEERS)/python $(ARGS)

bench-startup: .venv/.hub .venv-peers/.transformers
	$(BIN)/python -m benchmarks.startup --peer-python $(PEERS)/python $(ARGS)

bench-training: .venv/.hub .venv-peers/.transformers
	$(BIN)/python -m benchmarks.training --peer-python $(PEERS)/python $(ARGS)

bench-converted: .venv/.hub .venv-peers/.transformers
	$(BIN)/python -m benchmarks.converted --peer-python $(PEERS)/python $(ARGS)

bench-nnet2: .venv/.dev .venv-kaldi
	$(WITH_KALDI) $(BIN)/python -m benchmarks.nnet2 $(ARGS)

bench-reader: .venv/.dev
	$(BIN)/python -m benchmarks.reader $(ARGS)

bench-memory: .venv/.hub
	$(BIN)/python -m benchmarks.encoder_memory $(ARGS)

bench-tuning: .venv/.dev
	$(BIN)/python -m benchmarks.tuning $(ARGS)

gpu-check: .venv/.dev
	$(BIN)/python -m benchmarks.gpu $(ARGS)

schedules: .venv/.dev
	$(BIN)/python -m benchmarks.tuning.ship $(ARGS)

$(BIN)/python $(PEERS)/python $(RAY)/python:
	$(PYTHON) -m venv $(@:/bin/python=)

.venv/.hub: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -qq --editable '.[hub]'
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -qq --editable '.[hub,dev]'
	touch $@ .venv/.hub

.venv-peers/.transformers: pyproject.toml | $(PEERS)/python
	$(PEERS)/pip install -qq torch==2.13.0
	$(PEERS)/pip install -qq --editable '.[hub,arrow,kaldi]' pytest 'transformers>=5,<6'
	touch $@

# The tests turn off each way in which this release of Ray reaches beyond the machine.
.venv-ray/.ray: pyproject.toml | $(RAY)/python
	$(RAY)/pip install -qq --editable '.[hub,ray]' 'ray==2.61.*' psutil pytest
	touch $@

# Without micromamba, the Kaldi on PATH is used, and the tests that need it skip if there is none.
.venv-kaldi:
	if command -v micromamba; then micromamba create -qy -p "$(CURDIR)/$@" -c conda-forge 'kaldi=*=cpu*'; fi

# OpenVINO runs without its one other dependency, which is a telemetry client.
.venv-peers/.engines: .venv-peers/.transformers
	$(PEERS)/pip install -qq onnxruntime onnx
	$(PEERS)/pip install -qq --no-deps openvino
	touch $@

# Numba's matrix products call SciPy's BLAS.
.venv-peers/.ragged: .venv-peers/.transformers
	$(PEERS)/pip install -qq awkward numba scipy
	touch $@
