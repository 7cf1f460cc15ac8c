# `make bench` runs every benchmark that this machine can. Each also has a target of its own.

BENCH_DIR ?= build/bench
BENCH_PARTS ?= sql kernels cpu shap concurrency
BENCH_SERVER = PG_CONFIG='$(PG_CONFIG)' scripts/with-server -c shared_buffers=6GB \
	-c max_worker_processes=24 -c max_parallel_workers=16 -c max_wal_size=8GB -c autovacuum=off

.PHONY: bench bench-workloads bench-sql

# One at a time, whatever -j says: they would disturb each other.
bench: all bench-workloads
	for part in $(BENCH_PARTS); do $(MAKE) bench-$$part || exit; done

bench-workloads:
	$(PYTHON) bench/workloads.py $(BENCH_DIR) $(WORKLOADS)

bench-sql: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) boosted leafwise forest100 forest500
	$(BENCH_SERVER) $(PYTHON) bench/sql.py $(BENCH_DIR) --json $(BENCH_DIR)/sql.json $(SQL_FLAGS)
