# `make bench` runs every benchmark that this machine can. Each also has a target of its own.

BENCH_DIR ?= build/bench
BENCH_PARTS ?= sql pages-cold kernels gpu-peers cpu shap concurrency citus
LIBRARY_MODELS = payments_xgboost payments_lightgbm payments_catboost catboost
MAIN_MODELS = boosted leafwise forest100 forest500
BENCH_SERVER = PG_CONFIG='$(PG_CONFIG)' scripts/with-server -c shared_buffers=14GB \
	-c max_worker_processes=24 -c max_parallel_workers=16 -c max_wal_size=8GB -c autovacuum=off

BENCH_PROGRAMS = $(addprefix build/bench/,contributions cpu_engines crossover kernels)
BENCH_OBJS = $(BENCH_PROGRAMS:build/%=%.o) bench/support.o
EXTRA_CLEAN += $(BENCH_OBJS) $(BENCH_OBJS:.o=.d)
-include $(BENCH_OBJS:.o=.d)

$(BENCH_PROGRAMS): build/bench/%: bench/%.o bench/support.o $(CORE_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) $(CORE_LIBS)

.PHONY: bench bench-workloads bench-sql bench-libraries bench-pipelines bench-pages \
	bench-pages-cold bench-kernels bench-gpu-peers bench-cpu bench-shap bench-concurrency bench-citus

# One at a time, whatever -j says: they would disturb each other.
bench: all bench-workloads
	for part in $(BENCH_PARTS); do $(MAKE) bench-$$part || exit; done

bench-workloads:
	$(PYTHON) bench/workloads.py $(BENCH_DIR) $(WORKLOADS)

# Queries over a large table, each beside the same query without a score.
bench-sql: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) $(LIBRARY_MODELS) payments_narrow $(MAIN_MODELS)
	$(PYTHON) bench/pipeline_workloads.py $(BENCH_DIR)
	$(BENCH_SERVER) $(PYTHON) bench/sql.py $(BENCH_DIR) --json $(BENCH_DIR)/sql.json $(SQL_FLAGS)

# One part of that: one CPU thread in SQL, beside each training library.
bench-libraries: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) $(LIBRARY_MODELS)
	scripts/with-server -c shared_buffers=1GB $(PYTHON) bench/sql.py $(BENCH_DIR) one_thread $(SQL_FLAGS)

# Another: pipelines on their raw tables, beside their bare models on prepared ones.
bench-pipelines: all
	$(PYTHON) bench/pipeline_workloads.py $(BENCH_DIR)
	scripts/with-server -c shared_buffers=1GB $(PYTHON) bench/sql.py $(BENCH_DIR) pipelines $(SQL_FLAGS)

# Three more: scans that send the GPU whole pages, beside scans that send it rows.
bench-pages: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) payments_xgboost payments_narrow boosted
	$(BENCH_SERVER) $(PYTHON) bench/sql.py $(BENCH_DIR) pages pages_choice pages_updated $(SQL_FLAGS)

# The same for a table that does not fit in shared buffers, on a server with the default settings.
bench-pages-cold: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) payments_xgboost
	PG_CONFIG='$(PG_CONFIG)' scripts/with-server \
		$(PYTHON) bench/sql.py $(BENCH_DIR) pages_cold $(COLD_FLAGS)

# The GPU's kernels alone, then the batch size from which the GPU beats the CPU.
ifeq ($(NVCC),)
bench-kernels:
	@echo 'Skipping the kernels: this build has no CUDA.'
else
bench-kernels: build/bench/kernels build/bench/crossover bench-workloads
	build/bench/kernels $(BENCH_DIR)
	build/bench/crossover $(BENCH_DIR)/rows.f32 \
		$(patsubst %,$(BENCH_DIR)/%.json,tree10 tree20 forest100 forest500)
endif

# nvForest, and XGBoost's predictor and TreeSHAP, on the GPU, if they are installed.
bench-gpu-peers: $(if $(NVCC),build/bench/kernels build/bench/contributions)
ifeq ($(NVCC),)
	@echo 'Skipping the peers on the GPU: this build has no CUDA.'
else
	$(PYTHON) bench/workloads.py $(BENCH_DIR) $(MAIN_MODELS)
	$(PYTHON) bench/gpu_peers.py $^ $(BENCH_DIR)
endif

# The CPU engines on one thread, beside the training libraries and any of lleaves, TL2cgen and ONNX
# Runtime that are installed; then alone, on models of other shapes.
bench-cpu: build/bench/cpu_engines bench-workloads
	$(PYTHON) bench/cpu_peers.py $< $(BENCH_DIR) $(WORKLOADS)

# Contributions on the CPU and the GPU, beside XGBoost if it is installed.
bench-shap: build/bench/contributions
	$(PYTHON) bench/workloads.py $(BENCH_DIR) boosted
	$(PYTHON) bench/contributions.py $< $(BENCH_DIR)

# Many connections scoring at once, some of them killed. Without a GPU, add
# CONCURRENCY_FLAGS=--stand-in.
bench-concurrency: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) boosted
	scripts/with-server $(PYTHON) bench/concurrency.py $(BENCH_DIR)/boosted.ubj $(CONCURRENCY_FLAGS)

# Citus clusters of several sizes on this host, if PG_CONFIG's server has Citus.
bench-citus: all
	$(PYTHON) bench/workloads.py $(BENCH_DIR) payments_xgboost
	PG_CONFIG='$(PG_CONFIG)' PYTHONPATH=test scripts/with-server \
		$(PYTHON) bench/citus.py $(BENCH_DIR) $(CITUS_FLAGS)
