/*
 * What the fuzzers do with whatever an input turns into.
 */
#include "exercise.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "model/spelling.h"
#include "model/steps.h"

#define N_ROWS 5

/* Contributions for more features and outputs than this are slow, not more telling. */
#define MOST_RESULT_BYTES (1 << 16)

void
gpf_fuzz_broken(const char *promise)
{
	(void) fprintf(stderr, "broken promise: %s\n", promise);
	abort();
}

void
gpf_fuzz_check_error(const GpfError *error)
{
	REQUIRE(error->code >= GPF_BAD_FILE && error->code <= GPF_CORRUPT);
	REQUIRE(error->message[0] != '\0');
	REQUIRE(error->hint[0] != '\0');
}

static GpfRows
make_rows(GpfArena *arena, const GpfHead *head)
{
	static const double values[] = {0, NAN, 1, -0.5, 2.5, 33, 1e10, -INFINITY, INFINITY, 1e-40, -3};
	GpfRowType type = head->inputs.float32_input ? GPF_FLOAT32 : GPF_FLOAT64;
	size_t row_bytes = gpf_row_bytes(&head->inputs, type);
	char *rows = gpf_alloc(arena, N_ROWS, row_bytes);
	double *features = GPF_NEW(arena, double, head->inputs.n_features);

	for (size_t row = 0; row < N_ROWS; row++)
	{
		for (size_t i = 0; i < head->inputs.n_features; i++)
			features[i] = values[row * (i + 1) % (sizeof(values) / sizeof(*values))];
		gpf_encode_row(&head->inputs, features, type, rows + row * row_bytes);
	}
	return (GpfRows){rows, type, N_ROWS};
}

static void
apply_links(GpfArena *arena, const GpfHead *head, const double *sums)
{
	gpf_margins(&head->outputs, sums, GPF_NEW(arena, double, gpf_margin_count(&head->outputs)));
	gpf_outputs(&head->outputs, sums, GPF_NEW(arena, double, gpf_output_count(&head->outputs)));
	gpf_predictions(&head->outputs, sums, 1, GPF_NEW(arena, double, 1));
	if (head->outputs.n_classes > 0)
	{
		gpf_probabilities(&head->outputs, sums, GPF_NEW(arena, double, head->outputs.n_classes));
		REQUIRE(gpf_winning_class(&head->outputs, sums) < head->outputs.n_classes);
	}
}

static void
look_up_categories(const GpfHead *head)
{
	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		const GpfFeature *feature = &head->inputs.features[i];

		(void) gpf_hash_sighting(&head->inputs, i, 0);
		if (feature->n_categories > 0)
			REQUIRE(gpf_category_code(feature, feature->categories[0],
									  strlen(feature->categories[0])) >= 0);
	}
}

/* Returns NULL if the engine turns the forest down. */
static void *
run_engine(GpfArena *arena, const GpfForest *forest, const GpfRows *rows, GpfWork work,
		   GpfCpuEngine engine)
{
	void *results = gpf_alloc(arena, N_ROWS, gpf_result_bytes(&forest->head, work));
	GpfError error;
	GpfCpuProgram *program = gpf_cpu_compile(forest, work, rows->type, engine, &error);

	if (program == NULL)
		return NULL;
	gpf_cpu_run(program, rows, results);
	gpf_cpu_program_free(program);
	return results;
}

static void
compare_engine(GpfArena *arena, const GpfForest *forest, const GpfRows *rows, GpfCpuEngine engine,
			   const double *sums, const int32_t *leaves)
{
	const GpfHead *head = &forest->head;
	const double *its_sums = run_engine(arena, forest, rows, GPF_SUMS, engine);
	const int32_t *its_leaves = run_engine(arena, forest, rows, GPF_LEAVES, engine);

	REQUIRE(its_sums != NULL && its_leaves != NULL);
	REQUIRE(memcmp(its_leaves, leaves, N_ROWS * gpf_result_bytes(head, GPF_LEAVES)) == 0);
	for (size_t i = 0; i < N_ROWS * (size_t) head->outputs.n_sums; i++)
		REQUIRE(its_sums[i] == sums[i] || (isnan(its_sums[i]) && isnan(sums[i])));
}

static void
explain(GpfArena *arena, const GpfForest *forest, const GpfRows *rows)
{
	const GpfHead *head = &forest->head;
	const double *to_sums =
		run_engine(arena, forest, rows, GPF_CONTRIBUTIONS, gpf_cpu_best_engine());
	size_t count = (size_t) gpf_margin_count(&head->outputs) * (head->inputs.n_features + 1);

	if (to_sums != NULL && head->outputs.steps != NULL && gpf_has_common_margin(&head->outputs))
		gpf_combine_contributions(head->outputs.steps, head->inputs.n_features, to_sums,
								  GPF_NEW(arena, double, count));
}

void
gpf_fuzz_score(const GpfForest *forest)
{
	const GpfHead *head = &forest->head;
	GpfArena arena = {0};
	GpfRows rows = make_rows(&arena, head);
	double *sums = gpf_alloc(&arena, N_ROWS, gpf_result_bytes(head, GPF_SUMS));
	int32_t *leaves = gpf_alloc(&arena, N_ROWS, gpf_result_bytes(head, GPF_LEAVES));

	look_up_categories(head);
	gpf_reference_sums(forest, &rows, sums);
	gpf_reference_leaves(forest, &rows, leaves);
	for (size_t row = 0; row < N_ROWS; row++)
		apply_links(&arena, head, sums + row * head->outputs.n_sums);
	for (int engine = GPF_CPU_PORTABLE; engine <= (int) gpf_cpu_best_engine(); engine++)
		compare_engine(&arena, forest, &rows, engine, sums, leaves);

	if (head->trees.has_covers && head->trees.leaf_kind != GPF_LINEAR_LEAVES &&
		gpf_result_bytes(head, GPF_CONTRIBUTIONS) <= MOST_RESULT_BYTES)
		explain(&arena, forest, &rows);
	gpf_arena_free(&arena);
}
