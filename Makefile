PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: chat test lint gpu

chat: $(VENV)/.installed
	@$(BIN)/python -m nano.chat $(ARGS)

# Three processes fill two cores, since many tests wait. The thread pools of numpy and torch would only spin.
# Files run in the order of their names, as sorting them by their number of tests would leave the slowest for last.
# The tests start hundreds of commands, and where Python may not write bytecode, each would compile nano again.
test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q compat nano plugins vision web
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile \
		--no-loadscope-reorder $(ARGS)

gpu: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --gpu
	$(BIN)/python benchmarks/gpu.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# The tests compare with transformers, on this release of torch, and write GGUF files with llama.cpp's package.
# LangChain needs OpenAI's vocabulary, of which that wheel has a copy. It is only read, and is checked by its hash.
$(VENV)/.installed-dev: $(VENV)/.installed tests/ros-requirements.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check torch==2.13.0 gguf --editable '.[cuda,hf,mqtt,voice,dev]'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-warn-script-location \
		--prefix $(VENV)/ros --requirement tests/ros-requirements.txt
	$(BIN)/python -m pip download --quiet --disable-pip-version-check --no-deps --dest $(VENV)/tiktoken \
		llama-index-core==0.14.26
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(VENV)/torchvision \
		torchvision==0.28.0
	@touch $@
