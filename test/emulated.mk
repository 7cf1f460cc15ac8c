# The GPU's unit tests once more, with cuda/ compiled for the CPU (test/emulated). Needs no nvcc.

EMULATED_SOURCES = $(wildcard cuda/*.cu cuda/*.cpp) test/emulated/emulator.cpp
EMULATED_OBJS = $(patsubst %,build/emulated/%.o,$(EMULATED_SOURCES))
-include $(EMULATED_OBJS:.o=.d)

# A fortified longjmp() refuses to change stacks. The GPU's shared memory is read as many types.
$(EMULATED_OBJS): build/emulated/%.o: %
	@mkdir -p $(@D)
	$(CXX) $(PG_CXXFLAGS) -O1 -g -Wall -Wno-unknown-pragmas -U_FORTIFY_SOURCE -fno-strict-aliasing \
		-Itest/emulated -Isrc -MMD -MP -x c++ -c -o $@ $<

.SECONDEXPANSION:
build/unit/%_emulated: test/unit/%.o $$(UNIT_SUPPORT) $(filter-out $(CUDA_OBJS),$(CORE_OBJS)) $(EMULATED_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) -lcmocka -lstdc++ -lm -pthread

# ASan cannot follow the emulator from one stack to another.
ifndef SANITIZE
run-suite-unit: $(foreach name,test_gpu_emulated test_pages_emulated test_shap_emulated,$(if $(findstring $(or $(ONLY),test_),$(name)),build/unit/$(name)))
endif

tidy/cuda/% tidy/test/emulated/%: TIDY_FLAGS += -Itest/emulated
