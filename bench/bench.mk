# `make bench` runs every benchmark that this machine can. Each also has a target of its own.

PYTHON ?= python3
BENCH_DIR ?= build/bench

.PHONY: bench bench-workloads

bench-workloads:
	$(PYTHON) bench/workloads.py $(BENCH_DIR) $(WORKLOADS)

# One at a time, whatever -j says: they would disturb each other.
bench: all bench-workloads
	for part in kernels cpu shap; do $(MAKE) bench-$$part || exit; done
