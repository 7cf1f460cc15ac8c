# Builds and installs the extension, with PGXS. The .mk files included last add every other target.

EXTENSION = gpuforest
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" gpuforest.control)

MODULE_big = gpuforest

include sql/sql.mk
include cuda/cuda.mk

# Everything but src/pg is free of the server, so tests and benchmarks link it alone.
CORE_DIRS = base model forest import import/* cpu device
CORE_SOURCES = $(wildcard $(foreach dir,$(CORE_DIRS),src/$(dir)/*.c src/$(dir)/*.cpp))
CORE_OBJS = $(addsuffix .o,$(basename $(CORE_SOURCES))) $(CUDA_OBJS)
CORE_LIBS = $(CUDA_LIBS) -lstdc++ -lm
OBJS = $(CORE_OBJS) $(patsubst %.c,%.o,$(wildcard src/pg/*.c src/pg/*/*.c))

# A fused multiply-add rounds once instead of twice, which would change scores.
PG_CFLAGS = -std=gnu11 -ffp-contract=off -fno-semantic-interposition \
	-Wno-declaration-after-statement $(if $(WERROR),-Werror)
PG_CXXFLAGS = -std=c++17 -ffp-contract=off -fPIC $(if $(WERROR),-Werror)
PG_CPPFLAGS = -Isrc -MMD -MP $(CUDA_CPPFLAGS)
SHLIB_LINK = $(CORE_LIBS) -Wl,-Bsymbolic -Wl,--exclude-libs,ALL
EXTRA_CLEAN = $(OBJS:.o=.d) build

# Nothing here gains from being inlined by the JIT compiler.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
.DEFAULT_GOAL = all
include $(PGXS)

-include $(OBJS:.o=.d)
include $(wildcard test/*.mk bench/*.mk packaging/*.mk)
