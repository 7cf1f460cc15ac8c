# make bench-kernels: the GPU's kernels alone, then the batch size from which the GPU beats the CPU.

.PHONY: bench-kernels

KERNEL_BENCH_OBJS = bench/kernels.o bench/crossover.o bench/support.o
EXTRA_CLEAN += $(KERNEL_BENCH_OBJS) $(KERNEL_BENCH_OBJS:.o=.d)
-include $(KERNEL_BENCH_OBJS:.o=.d)

build/bench/kernels build/bench/crossover: build/bench/%: bench/%.o bench/support.o $(CORE_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) $(CORE_LIBS)

ifeq ($(NVCC),)
bench-kernels:
	@echo 'Skipping the kernels: this build has no CUDA.'
else
bench-kernels: build/bench/kernels build/bench/crossover bench-workloads
	build/bench/kernels $(BENCH_DIR)
	build/bench/crossover $(BENCH_DIR)/rows.f32 \
		$(patsubst %,$(BENCH_DIR)/%.json,tree10 tree20 forest100 forest500)
endif
