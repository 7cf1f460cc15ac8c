# make bench-cpu: the CPU engines on one thread, beside the training libraries and any of lleaves,
# TL2cgen and ONNX Runtime that are installed; then alone, on models of other shapes.

.PHONY: bench-cpu

EXTRA_CLEAN += bench/cpu_engines.o bench/cpu_engines.d
-include bench/cpu_engines.d

build/bench/cpu_engines: bench/cpu_engines.o bench/support.o $(CORE_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) $(CORE_LIBS)

bench-cpu: build/bench/cpu_engines bench-workloads
	$(PYTHON) bench/cpu_peers.py $< $(BENCH_DIR) $(WORKLOADS)
