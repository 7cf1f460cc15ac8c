# make bench-shap: contributions on the CPU and the GPU, beside XGBoost if it is installed.

.PHONY: bench-shap

EXTRA_CLEAN += bench/contributions.o bench/contributions.d
-include bench/contributions.d

build/bench/contributions: bench/contributions.o bench/support.o $(CORE_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) $(CORE_LIBS)

bench-shap: build/bench/contributions
	$(PYTHON) bench/workloads.py $(BENCH_DIR) boosted
	$(PYTHON) bench/contributions.py $< $(BENCH_DIR)
