# CONDA= (empty) forces the pip-only set-up.
CONDA ?= $(firstword $(shell for tool in micromamba mamba conda; do command -v $$tool; done; true) $(CONDA_EXE))
PYTHON ?= python3
# Debian's trixie has Slurm 24.11.
SLURM_TREE ?= .envs/slurm-trixie
BIN := .venv/bin

.PHONY: setup demo test-quick test test-slurm test-apps test-gpu test-install lint

setup: .venv/.ready

.venv/.base: envs/breakline.yaml envs/pip-only.txt
	rm -rf .venv
ifeq ($(CONDA),)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Breakline needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement envs/pip-only.txt
else
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
		$(CONDA) env create --quiet --prefix "$(CURDIR)/.venv" --file envs/breakline.yaml
	@# MPI's wrappers name conda's compilers, which are not installed.
	sed -i -E 's/^(CC|CXX|FC)="\w+-conda-linux-gnu-/\1="/' $(BIN)/mpicc $(BIN)/mpicxx $(BIN)/mpifort
endif
	touch $@

.venv/.ready: .venv/.base envs/requirements.txt pyproject.toml
	PIP_ROOT_USER_ACTION=ignore $(BIN)/python -m pip install --quiet --requirement envs/requirements.txt --editable .
	$(BIN)/python -m compileall -q workflow_scripts
	touch $@

demo: setup
	@$(BIN)/breakline run --campaign demo --preset demo \
		cuda-launch-pressure cuda-texture-leak hdf5-empty-rank hdf5-last-axis opencl-knn pallas-index-overflow
	@$(BIN)/breakline explain results/demo/cuda-launch-pressure

test-quick: setup
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow and not slurm and not install and not apps"

# Many tests wait for a limit to pass, so four workers fit on two cores.
test: setup
	$(BIN)/python -m pytest -n 4 --dist worksteal --durations=10 -m "not slurm and not install and not apps"

# Needs root, and the packages named in tests/slurm/cluster.sh. It fails without them; it never skips.
# The tests mostly wait for Slurm, so four clusters fit on two cores.
test-slurm: setup $(SLURM_TREE)
	SLURM_TREE=$(abspath $(SLURM_TREE)) $(BIN)/python -m pytest -n 4 --dist worksteal -m slurm

# The built-in programs, the manual, sanitizers and long kills; and LAMMPS, GROMACS and PyTorch, from conda-forge.
# It needs what test-slurm needs.
test-apps: setup $(SLURM_TREE)
	SLURM_TREE=$(abspath $(SLURM_TREE)) $(BIN)/python -m pytest -n 4 --dist worksteal -m "apps and not install"

.envs/slurm-%: tests/slurm/cluster.sh
	mkdir -p .envs && rm -rf $@ $@.partial && tests/slurm/cluster.sh tree $* $@ && touch $@

# Needs neither a network nor conda: it uses .venv if that is set up, and else PYTHON as it is.
test-gpu:
	@timeout 600 $(if $(wildcard .venv/.ready),$(BIN)/python,$(PYTHON)) tests/gpu/check.py

test-install: setup
	$(BIN)/python -m pytest -m install

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
