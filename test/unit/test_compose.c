/*
 * A composed forest gives, for raw features, the sums that its members give for prepared ones.
 */
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "forest/stored.h"
#include "import/compose/compose.h"
#include "importing.h"
#include "model/steps.h"
#include "random_forest.h"

#define N_RAW 4 /* the last has categories */
#define N_CATEGORIES 40
#define N_PREPARED 6
#define MOST_MEMBERS 3
#define MOST_EDGES 30
#define MOST_SUMS 3
#define N_SAMPLES 200
#define N_ROWS 400

typedef struct Trial
{
	unsigned short seed[3];
	uint32_t n_members;
	bool has_gaps; /* Plain thresholds read monotone maps, in which some numbers are missing. */
	GpfMember members[MOST_MEMBERS];
	GpfMemberInput inputs[MOST_MEMBERS][N_PREPARED];
	GpfRows samples[MOST_MEMBERS]; /* values on and beside each member's thresholds */
	GpfArena arena;
} Trial;

static uint32_t
below(Trial *trial, uint32_t limit)
{
	return (uint32_t) nrand48(trial->seed) % limit;
}

static double
sample(Trial *trial, uint32_t member, uint32_t feature)
{
	return ((const double *) trial->samples[member]
				.values)[below(trial, N_SAMPLES) * N_PREPARED + feature];
}

static int
ascending(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

/* Half of the maps are monotone, as a scaler's are. The edges suit numbers and codes alike. */
static void
make_map(Trial *trial, uint32_t member, uint32_t feature, GpfMemberInput *input)
{
	uint32_t n_edges = below(trial, MOST_EDGES);
	double *values = GPF_NEW(&trial->arena, double, n_edges + 1);
	bool is_monotone = trial->has_gaps || below(trial, 2);

	input->preparation = GPF_MAPPED;
	input->raw.n_edges = n_edges;
	input->raw.edges = GPF_NEW(&trial->arena, double, n_edges);
	for (uint32_t i = 0; i < n_edges; i++)
		input->raw.edges[i] = i + (i >= n_edges / 2 ? 5 : 0);
	for (uint32_t i = 0; i <= n_edges; i++)
	{
		values[i] = sample(trial, member, feature);
		values[i] = is_monotone && isnan(values[i]) ? 0 : values[i];
	}
	if (is_monotone)
		qsort(values, n_edges + 1, sizeof(double), ascending);
	if (is_monotone && trial->has_gaps)
		for (uint32_t i = below(trial, n_edges + 1), n = 1 + below(trial, 2); n-- && i <= n_edges;)
			values[i++] = NAN;
	input->values = values;
}

static void
make_member(Trial *trial, uint32_t m)
{
	GpfForestRecipe recipe = {
		.n_features = N_PREPARED,
		.n_trees = 20,
		.n_sums = 1 + below(trial, MOST_SUMS),
		.leaf_kind = below(trial, 2) ? GPF_SCALAR_LEAVES : GPF_VECTOR_LEAVES,
		.depth = 4,
		.odd_thresholds = 0.1,
		.categorical = trial->has_gaps ? 0 : 0.3,
		.zero_is_missing = trial->has_gaps ? 0 : 0.1,
		.covers = true,
	};
	GpfForest *forest = gpf_random_forest(&recipe, below(trial, 1000000));

	trial->samples[m] = gpf_random_rows(forest, GPF_FLOAT64, N_SAMPLES, m);
	forest->head.inputs.float32_input = below(trial, 2);
	forest->head.inputs.missing_value = below(trial, 3) ? NAN : sample(trial, m, 0);
	trial->members[m] = (GpfMember){forest, trial->inputs[m]};
}

static void
make_inputs(Trial *trial, uint32_t m, bool all_unchanged)
{
	for (uint32_t i = 0; i < N_PREPARED; i++)
	{
		GpfMemberInput *input = &trial->inputs[m][i];
		uint32_t choice = all_unchanged ? 0 : below(trial, 8);

		if (trial->has_gaps && i >= N_RAW - 1 && below(trial, 4) > 0)
			choice = 2;
		*input = (GpfMemberInput){.preparation = GPF_UNCHANGED,
								  .raw.feature = i % (N_RAW - 1),
								  .if_missing = choice == 0 ? NAN : sample(trial, m, i)};
		if (choice == 2)
			input->preparation = GPF_CONSTANT;
		if (choice > 2)
			make_map(trial, m, i, input);
		if (choice > 5)
			input->raw.feature = N_RAW - 1;
	}
}

static void
compose(GpfBuilder *builder, void *argument)
{
	const Trial *trial = argument;
	GpfHead *head = gpf_compose_begin(builder, N_RAW, trial->members, trial->n_members, true);
	const char **names = GPF_NEW(&head->arena, const char *, N_CATEGORIES);
	GpfSteps *steps = head->outputs.steps;

	for (int code = 0; code < N_CATEGORIES; code++)
		names[code] = gpf_test_format("c%d", code);
	head->inputs.features[N_RAW - 1] = (GpfFeature){.kind = GPF_NAMED,
													.n_categories = N_CATEGORIES,
													.categories = names,
													.rules = GPF_OTHER_CODE};
	steps->n_steps = 1;
	steps->steps = GPF_NEW(&head->arena, GpfStep, 1);
	steps->results[GPF_RESULT_OUTPUTS] = (GpfPositions){1, GPF_NEW(&head->arena, uint32_t, 1)};
	gpf_compose_trees(builder, trial->members, trial->n_members);
}

static double
prepare(const GpfMemberInput *input, const double *raw)
{
	double x = raw[input->raw.feature];
	uint32_t interval = 0;

	if (input->preparation == GPF_CONSTANT || isnan(x))
		return input->if_missing;
	if (input->preparation == GPF_UNCHANGED)
		return x;
	while (interval < input->raw.n_edges && x > input->raw.edges[interval])
		interval++;
	return input->values[interval];
}

static void
add_up(const GpfForest *forest, double *features, double *sums)
{
	double columns[2 * N_PREPARED];

	gpf_encode_row(&forest->head.inputs, features, GPF_FLOAT64, columns);
	gpf_reference_sums(forest, &(GpfRows){columns, GPF_FLOAT64, 1}, sums);
}

static void
check_row(Trial *trial, const GpfForest *composed)
{
	double raw[N_RAW];
	double expected[MOST_MEMBERS * MOST_SUMS];
	double sums[MOST_MEMBERS * MOST_SUMS];
	uint32_t n_sums = 0;

	for (uint32_t i = 0; i < N_RAW - 1; i++)
	{
		raw[i] = below(trial, 2) ? below(trial, N_CATEGORIES)
								 : sample(trial, below(trial, trial->n_members),
										  i + below(trial, 2) * (N_RAW - 1));
		if (below(trial, 3) == 0)
			raw[i] = nextafter(raw[i], below(trial, 2) ? INFINITY : -INFINITY);
	}
	raw[N_RAW - 1] = below(trial, 10) ? (double) below(trial, N_CATEGORIES + 1) : NAN;
	for (uint32_t m = 0; m < trial->n_members; m++)
	{
		double prepared[N_PREPARED];

		for (uint32_t i = 0; i < N_PREPARED; i++)
			prepared[i] = prepare(&trial->inputs[m][i], raw);
		add_up(trial->members[m].forest, prepared, expected + n_sums);
		n_sums += trial->members[m].forest->head.outputs.n_sums;
	}
	add_up(composed, raw, sums);
	assert_memory_equal(sums, expected, n_sums * sizeof(double));
}

/* By way of the stored encoding, which must keep all of it. */
static GpfForest *
compose_and_store(Trial *trial)
{
	GpfError error;
	GpfStored stored;
	GpfForest *forest = gpf_build(compose, trial, &error);

	if (forest == NULL)
		fail_msg("%s", error.message);
	assert_true(gpf_encode_forest(forest, &stored, &error));
	gpf_forest_free(forest);
	forest = gpf_decode_forest(stored.bytes, stored.size, &error);
	assert_non_null(forest);
	return forest;
}

static void
random_preparations_keep_every_sum(void **state)
{
	uint32_t n_with_bins = 0;
	uint32_t n_gaps[2] = {0}; /* without and with a fill */

	for (unsigned short seed = 0; seed < 240; seed++)
	{
		Trial trial = {
			.seed = {1, 2, seed}, .n_members = 1 + seed % MOST_MEMBERS, .has_gaps = seed >= 120};

		for (uint32_t m = 0; m < trial.n_members; m++)
		{
			make_member(&trial, m);
			make_inputs(&trial, m, seed % 4 == 0);
		}

		GpfForest *composed = compose_and_store(&trial);

		assert_true(composed->head.trees.has_covers);
		assert_true(composed->head.inputs.n_columns < 2 * N_RAW);
		n_with_bins += composed->head.inputs.n_columns > N_RAW;
		for (const GpfFeature *raw = composed->head.inputs.features; raw->kind != GPF_NAMED; raw++)
			n_gaps[!isnan(raw->gap.fill)] += (raw->rules & GPF_HAS_GAP) != 0;
		for (int row = 0; row < N_ROWS; row++)
			check_row(&trial, composed);

		gpf_forest_free(composed);
		for (uint32_t m = 0; m < trial.n_members; m++)
		{
			gpf_forest_free((GpfForest *) trial.members[m].forest);
			gpf_free_random_rows(&trial.samples[m]);
		}
		gpf_arena_free(&trial.arena);
	}
	assert_true(n_with_bins > 0 && n_gaps[0] > 0 && n_gaps[1] > 0);
}

static const char *
wrapped(const char *seed, const char *features, const char *more)
{
	return gpf_test_format(
		"{\"format\": \"gpuforest\", \"version\": 2, \"features\": [%s], \"members\": [{\"file\": %s %s}]}",
		features, gpf_test_seed(seed), more);
}

static double
hash(const char *name)
{
	return gpf_category_hash(name, strlen(name));
}

#define CATBOOST_FEATURES                                                                          \
	"{}, {\"categories\": [\"x\", \"app\", \"web\"], \"unknown\": \"other\"}, {}"

static void
hashed_members_take_names_and_fills(void **state)
{
	static const char *const channels[] = {"x", "app", "web", "unlisted"};
	const GpfForest *bare = gpf_test_load(gpf_test_seed("catboost-ctr.json"), NULL);
	const GpfForest *whole = gpf_test_load(
		wrapped(
			"catboost-ctr.json", CATBOOST_FEATURES,
			", \"inputs\": [{\"feature\": 0, \"missing\": 1}, {\"feature\": 1, \"missing\": \"web\"}, {\"feature\": 2, \"missing\": \"a\"}]"),
		NULL);

	assert_false(gpf_refuses_missing(&whole->head.inputs.features[2]));
	for (int code = 0; code < 4; code++)
	{
		double given = code < 3 ? code : 3 + hash(channels[code]);

		for (int amount = 0; amount < 12; amount++)
			assert_true(MARGINS(whole, amount, given, hash("a"))[0] ==
						MARGINS(bare, amount, hash(channels[code]), hash("a"))[0]);
	}
	assert_true(MARGINS(whole, NAN, NAN, NAN)[0] == MARGINS(bare, 1, hash("web"), hash("a"))[0]);
	assert_true(MARGINS(whole, 2, NAN, NAN)[0] == MARGINS(bare, 2, hash("web"), hash("a"))[0]);
	assert_true(MARGINS(whole, 1, NAN, NAN)[0] != MARGINS(whole, 1, NAN, hash("unseen"))[0]);
}

static void
inputs_that_do_not_fit_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{"[0, 1]", "3 features, but 2 inputs"},
		{"[0, 1, 3]", "is feature 3"},
		{"[1, 1, 2]", "is a number, but its raw feature has categories"},
		{"[2, 1, 2]", "reads as a number what another input reads as a category"},
		{"[{\"feature\": 0, \"edges\": [2, 1], \"values\": [1, 2, 3]}, 1, 2]", "do not ascend"},
		{"[{\"feature\": 0, \"edges\": [1], \"values\": [1]}, 1, 2]", "2 are needed"},
		{"[{\"feature\": 1, \"codes\": [3], \"values\": [1]}, 1, 2]", "out of order or range"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		gpf_test_refused(wrapped("catboost-ctr.json", CATBOOST_FEATURES,
								 gpf_test_format(", \"inputs\": %s", cases[i][0])),
						 GPF_BAD_FILE, cases[i][1]);
	gpf_test_refused(
		gpf_test_edit(wrapped("catboost-ctr.json", CATBOOST_FEATURES, ""), "\"web\"", "\"y\""),
		GPF_BAD_FILE, "does not list");
	gpf_test_refused(wrapped("plain-whole.json", "{}", ""), GPF_UNSUPPORTED,
					 "member 0: a member cannot have members");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(random_preparations_keep_every_sum),
		IMPORT_TEST(hashed_members_take_names_and_fills),
		IMPORT_TEST(inputs_that_do_not_fit_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
