PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ABILENE := https://www.cs.utexas.edu/~yzhang/research/AbileneTM
WEEKS ?= 01 02 03 04 05 06 07 08 09 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24

.PHONY: demo install test test-slow lint docs bench figures abilene

demo: install
	$(BIN)/tmanom detect data/synthetic-sample.parquet --report demo.html
	@echo; echo "Open $(CURDIR)/demo.html in a browser."

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

test test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q tmanom
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses auto --dist loadfile \
		-m '$(if $(filter test,$@),not )slow'

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/write_commands.py

bench: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/speed.py $(ROWS)

figures: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/detection.py $(TABLES) $(if $(SEEDS),--seeds $(SEEDS))

abilene: $(addprefix data/abilene/,A links demands $(WEEKS:%=X%.gz))

data/abilene/%:
	mkdir -p $(@D)
	curl --fail --location --output $(@D)/.partial-$* $(ABILENE)/$*
	mv $(@D)/.partial-$* $@
