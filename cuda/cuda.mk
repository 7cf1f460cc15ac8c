# Builds cuda/ when nvcc is found. `make NVCC=` builds for the CPU alone, and `make CUDA_ARCHS=90`
# for one generation of GPUs.

# Under sudo's PATH, `make install` might miss the last build's nvcc, and build again without it.
ifneq ($(and $(filter install,$(MAKECMDGOALS)),$(wildcard build/cuda-choice)),)
LAST_CHOICE := $(file <build/cuda-choice)
NVCC ?= $(firstword $(LAST_CHOICE))
CUDA_ARCHS ?= $(wordlist 2,$(words $(LAST_CHOICE)),$(LAST_CHOICE))
endif

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))

ifeq ($(NVCC),)
CUDA_OBJS = cuda/absent.o
else
NVCC_PATH := $(shell command -v $(NVCC))
CUDA_ROOT := $(abspath $(dir $(realpath $(NVCC_PATH)))..)

# An older toolkit would fail much later, in the assembler, on the copies of compute capability 9.0.
CUDA_VERSION_FOUND := $(shell $(NVCC) --version | sed -n 's/.*release \([0-9.]*\).*/\1/p')
ifneq ($(filter 9.% 10.% 11.%,$(CUDA_VERSION_FOUND)),)
ifneq ($(MAKECMDGOALS),clean)
$(error gpuforest needs CUDA 12.0 or later, but $(NVCC_PATH) is $(CUDA_VERSION_FOUND). Name a newer \
	one with NVCC=/path/to/nvcc, or build for the CPU alone with NVCC=)
endif
endif

# Machine code runs on later GPUs of its own generation. The driver compiles the PTX for the rest.
ifeq ($(CUDA_ARCHS),)
CUDA_ARCHS := $(filter $(patsubst sm_%,%,$(shell $(NVCC) --list-gpu-code)),60 70 75 80 90 100 120)
endif
CUDA_TARGETS = $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	$(foreach arch,$(firstword $(CUDA_ARCHS)),-gencode arch=compute_$(arch),code=compute_$(arch))

# Fusing a multiply with an add, or flushing a denormal to zero, would change scores.
NVCC_FLAGS = -std=c++17 -O3 --fmad=false --ftz=false --threads 2 $(CUDA_TARGETS) -Isrc \
	-Xcompiler -fPIC,-Wall,-ffp-contract=off $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror)

CUDA_OBJS = $(addsuffix .o,$(basename $(wildcard cuda/*.cu cuda/*.cpp)))
CUDA_CPPFLAGS = -DGPF_WITH_CUDA -idirafter $(CUDA_ROOT)/include

# The static runtime looks for the driver only when first called, so the library loads without one.
CUDA_LIBS = $(addprefix -L,$(dir $(firstword $(wildcard $(CUDA_ROOT)/lib*/libcudart_static.a)))) \
	-lcudart_static -ldl -lrt -lpthread

cuda/%.o: cuda/%.cu
	$(NVCC) $(NVCC_FLAGS) $(NVCCFLAGS) -MMD -MP -c -o $@ $<

CUDA_CHOICE = $(NVCC_PATH) $(CUDA_ARCHS)
endif

# Touched only when the choice changes, which then rebuilds and relinks.
$(CUDA_OBJS): build/cuda-choice
build/cuda-choice: check-cuda-choice
	@mkdir -p $(@D)
	@echo '$(CUDA_CHOICE)' | cmp -s - $@ || echo '$(CUDA_CHOICE)' >$@

clean: clean-cuda
clean-cuda:
	rm -f cuda/*.o cuda/*.d

.PHONY: check-cuda-choice clean-cuda
