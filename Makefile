# Builds and installs the extension, with PGXS. The .mk files included last add every other target.

EXTENSION = gpuforest
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" gpuforest.control)

MODULE_big = gpuforest

include sql/sql.mk
include cuda/cuda.mk

# Everything but src/pg is free of the server, so tests and benchmarks link it alone.
CORE_DIRS = base model forest import import/* cpu decode device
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
EXTRA_CLEAN = $(OBJS:.o=.d) build $(EXTENSION)

# Nothing here gains from being inlined by the JIT compiler.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
.DEFAULT_GOAL = all
include $(PGXS)

# ASSERT=1 turns assertions on, as they always are for a server that was built with its own. An
# ordinary server has what Assert() calls. These come after the server's flags, which may set NDEBUG.
SERVER_CONFIG = $(includedir_server)/pg_config.h
SERVER_ASSERTS := $(shell grep -s '^.define USE_ASSERT_CHECKING' $(SERVER_CONFIG))
ASSERT_FLAGS = $(if $(ASSERT)$(SERVER_ASSERTS),-UNDEBUG -DUSE_ASSERT_CHECKING=1,-DNDEBUG)
override CPPFLAGS += $(ASSERT_FLAGS)
NVCC_FLAGS += $(ASSERT_FLAGS)

# SANITIZE=1 adds ASan and UBSan. scripts/with-server starts a server that can load such a build.
SANITIZE_FLAGS = $(if $(SANITIZE),$(SANITIZERS))
SANITIZERS = -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
override CPPFLAGS += $(SANITIZE_FLAGS)
override LDFLAGS += $(SANITIZE_FLAGS)

# At the top of the checkout Python would import gpuforest.so. It prefers a package of that name.
all: $(EXTENSION)
$(EXTENSION):
	ln -sfn python/gpuforest $@

# These files are touched only when the choice changes. Another server rebuilds src/pg alone.
$(OBJS): build/checks-choice
$(filter src/pg/%,$(OBJS)): build/server-choice
build/checks-choice: check-choices
	@mkdir -p $(@D)
	@echo '$(ASSERT_FLAGS) $(SANITIZE_FLAGS)' | cmp -s - $@ || echo '$(ASSERT_FLAGS) $(SANITIZE_FLAGS)' >$@
build/server-choice: check-choices
	@mkdir -p $(@D)
	@cmp -s $(SERVER_CONFIG) $@ || cat $(SERVER_CONFIG) >$@
.PHONY: check-choices

-include $(OBJS:.o=.d)
include $(wildcard test/*.mk bench/*.mk packaging/*.mk)
