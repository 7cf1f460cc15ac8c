# make fuzz runs each reader, the stored encoding and the page decoder under libFuzzer, ASan and
# UBSan, for FUZZ_SECONDS each; make fuzz-xgboost and so on run one. make fuzz-quick is short and
# seeded.

FUZZ_MODEL_TARGETS = xgboost xgboost-legacy lightgbm plain catboost catboost-cbm onnx treelite stored
FUZZ_TARGETS = $(FUZZ_MODEL_TARGETS) pages
FUZZ_SECONDS = 600
FUZZ_QUICK_RUNS = 3000
FUZZ_CC = clang
FUZZ_CXX = clang++
FUZZ_FLAGS = -g -O1 -ffp-contract=off -fsanitize=address,undefined -fno-sanitize-recover=all

FUZZ_SOURCES = $(filter-out src/device/%,$(CORE_SOURCES)) test/fuzz/exercise.c
FUZZ_OBJS = $(FUZZ_SOURCES:%=build/fuzz/objects/%.o)
FUZZ_TABLE_OBJS = $(patsubst %,build/fuzz/objects/%.c.o,src/decode/page_decoder test/unit/random_table test/unit/tuple_writer)
-include $(wildcard build/fuzz/objects/*/*/*.d)

# The engines are checked but not traced: the input has no say in which of them runs.
$(foreach dir,base model forest import,build/fuzz/objects/src/$(dir)/%): FUZZ_TRACE = -fsanitize=fuzzer-no-link

# The page decoder is all in headers, so it is compiled into its fuzzer.
build/fuzz/objects/test/fuzz/pages.c.o: FUZZ_TRACE = -fsanitize=fuzzer-no-link

# Under the sanitizers Clang is very slow to optimize the kernels, which get only a few rows here.
build/fuzz/objects/src/cpu/kernels_%.c.o: FUZZ_FLAGS += -O0

# RapidJSON 1.1 adds to a null pointer, and only compares the result, before its first allocation.
build/fuzz/objects/src/import/%.cpp.o: FUZZ_FLAGS += -fno-sanitize=pointer-overflow

build/fuzz/objects/%.c.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) -std=gnu11 -D_GNU_SOURCE $(FUZZ_FLAGS) $(FUZZ_TRACE) -Isrc -MMD -MP -c -o $@ $<

build/fuzz/objects/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	$(FUZZ_CXX) -std=c++17 $(FUZZ_FLAGS) $(FUZZ_TRACE) -Isrc -MMD -MP -c -o $@ $<

build/fuzz/fuzz-import build/fuzz/fuzz-stored: build/fuzz/fuzz-%: build/fuzz/objects/test/fuzz/%.c.o $(FUZZ_OBJS)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^

build/fuzz/encode: build/fuzz/objects/test/fuzz/encode.c.o $(FUZZ_OBJS)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -o $@ $^

build/fuzz/fuzz-pages: build/fuzz/objects/test/fuzz/pages.c.o $(FUZZ_TABLE_OBJS)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^

build/fuzz/tuples: build/fuzz/objects/test/fuzz/tuples.c.o $(FUZZ_TABLE_OBJS)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -o $@ $^

.PHONY: fuzz fuzz-quick $(FUZZ_TARGETS:%=fuzz-%) $(FUZZ_TARGETS:%=fuzz-quick-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)
fuzz-quick: $(FUZZ_TARGETS:%=fuzz-quick-%)

$(FUZZ_MODEL_TARGETS:%=fuzz-%) $(FUZZ_MODEL_TARGETS:%=fuzz-quick-%): build/fuzz/fuzz-import build/fuzz/fuzz-stored build/fuzz/encode
fuzz-pages fuzz-quick-pages: build/fuzz/fuzz-pages build/fuzz/tuples

# A tuple takes far less time than a model.
fuzz-quick-pages: FUZZ_QUICK_RUNS = 100000

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%:
	@test/fuzz/run $* -max_total_time=$(FUZZ_SECONDS)

$(FUZZ_TARGETS:%=fuzz-quick-%): fuzz-quick-%:
	@FRESH=1 test/fuzz/run $* -seed=1 -runs=$(FUZZ_QUICK_RUNS)
