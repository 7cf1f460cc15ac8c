/*
 * What the fuzzers do with whatever an input turns into. Each aborts if a promise is broken.
 */
#ifndef GPF_FUZZ_EXERCISE_H
#define GPF_FUZZ_EXERCISE_H

#include "forest/forest.h"

#define REQUIRE(condition) ((condition) ? (void) 0 : gpf_fuzz_broken(#condition))

void gpf_fuzz_broken(const char *promise) __attribute__((noreturn));

/* A refusal must blame the input, and give a cause and a hint. */
void gpf_fuzz_check_error(const GpfError *error);

/* Scores a few awkward rows with the reference, every CPU engine and the links. */
void gpf_fuzz_score(const GpfForest *forest);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
