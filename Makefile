# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet
install_extra = $(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb')) \
	['project']['optional-dependencies']['$(1)'])" | xargs $(INSTALL)
NATIVE = pyproject.toml CMakeLists.txt $(shell find csrc -type f)

.PHONY: demo test lint wheel sanitize other-targets

demo: .venv/installed
	$(BIN)/python examples/demo.py
	$(BIN)/romo-fast improve demo/log.csv --maximize yield --adjust temp,hours,ligand \
		--fix substrate,moisture --worst 5 -o demo/better.csv --report demo/report.html

test: .venv/tested
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: .venv/installed
	$(call install_extra,lint)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	git ls-files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs $(BIN)/clang-format --dry-run --Werror

wheel: .venv/installed
	$(call install_extra,wheel)
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/wheel

# The kernels' tests under AddressSanitizer and UBSan. Linux and GCC only.
sanitize: .venv/tested
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/sanitize

# The CPU kernels for aarch64 under qemu, and at AVX-512's width on any processor.
other-targets:
	.ci/other-targets

.venv/installed: $(NATIVE)
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/tested: .venv/installed
	$(call install_extra,test)
	touch $@
