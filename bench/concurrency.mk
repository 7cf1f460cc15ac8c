# make bench-concurrency: many connections scoring at once, some of them killed.
# Without a GPU, add CONCURRENCY_FLAGS=--stand-in.

.PHONY: bench-concurrency

bench-concurrency: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) boosted
	scripts/with-server $(PYTHON) bench/concurrency.py $(BENCH_DIR)/boosted.ubj $(CONCURRENCY_FLAGS)
