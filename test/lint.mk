# make lint checks every source file; make format rewrites what the formatters can.

find_sources = $(shell find $(wildcard src cuda test bench demo scripts packaging python .ci) -type f \
	-not -path '*/build/*' -not -path '*/.venv/*' \( $(1) \) | sort)
C_FILES = $(call find_sources,-name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')
SHELL_FILES = $(shell grep -lE '^.!/.*\b(ba)?sh$$' $(call find_sources,-perm -u+x -o -name '*.sh'))
TYPED_PYTHON = $(call find_sources,-name '*.py' -not -name 'test_*' -not -name conftest.py \
	-not -path 'test/server/*' -not -path 'test/support/*')

# One target a file, so that make -j shares them out. The server's headers are not ours to judge.
TIDY_TARGETS := $(addprefix tidy/,$(filter-out $(if $(NVCC),,bench/kernels.cpp),$(filter %.c %.cpp,$(C_FILES))))
TIDY_FLAGS = -Isrc -Itest/unit -D_GNU_SOURCE $(CUDA_CPPFLAGS) -isystem $(includedir_server) -isystem $(includedir)

.PHONY: lint lint-format lint-tidy lint-shell lint-python format $(TIDY_TARGETS)

lint: lint-format lint-shell lint-python lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	shellcheck $(SHELL_FILES)

lint-python:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy $(TYPED_PYTHON)

lint-tidy: $(TIDY_TARGETS)

$(TIDY_TARGETS): tidy/%:
	@clang-tidy --quiet $* -- -std=$(if $(filter %.c,$*),gnu11,c++17) -fno-caret-diagnostics $(TIDY_FLAGS)

format:
	@clang-format -i $(C_FILES)
	$(PYTHON) -m ruff check --fix-only --select I .
	$(PYTHON) -m ruff format .
