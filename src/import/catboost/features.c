/*
 * Reads a CatBoost model's features. Each keeps the position that it had in training, which is its
 * flat index. After drop_unused_features() some positions have no entry, and take any number.
 */
#include <stdio.h>
#include <string.h>

#include "import/catboost/catboost.h"

#define NUMERIC_KEY "float_features"
#define CATEGORICAL_KEY "categorical_features"

bool
gpf_catboost_missing_is_greater(const GpfJson *feature)
{
	static const char *const treatments[] = {"AsTrue", "AsFalse", "AsIs", NULL};

	return gpf_choice(gpf_get(feature, "nan_value_treatment"), treatments) == 0 &&
		   gpf_bool(gpf_get(feature, "has_nans"));
}

double
gpf_catboost_hash(int64_t hash)
{
	return (uint32_t) hash;
}

__attribute__((noreturn)) static void
refuse_numbering(const GpfJson *list)
{
	gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the features in \"%s\" are misnumbered", list->key);
}

/* One more than the last flat index in a list. */
static size_t
flat_extent(GpfImport *import, const GpfJson *list)
{
	const GpfJson *entries = gpf_items(import->scratch, list);
	size_t extent = 0;

	for (size_t i = 0; i < gpf_count(list); i++)
	{
		int64_t index = gpf_int(gpf_get(&entries[i], "flat_feature_index"));

		if (index < 0 || index >= GPF_MAX_COLUMNS)
			refuse_numbering(list);
		if ((size_t) index >= extent)
			extent = (size_t) index + 1;
	}
	return extent;
}

size_t
gpf_catboost_count_features(GpfImport *import, const GpfJson *info)
{
	static const char *const refused[] = {"text_features", "embedding_features",
										  "estimated_features"};

	for (size_t i = 0; i < sizeof(refused) / sizeof(*refused); i++)
		if (gpf_count(gpf_find(info, refused[i])) > 0)
			gpf_fail(GPF_UNSUPPORTED, "Train with numeric and categorical features only.",
					 "CatBoost's %s are not supported", refused[i]);

	size_t numeric = flat_extent(import, gpf_find(info, NUMERIC_KEY));
	size_t categorical = flat_extent(import, gpf_find(info, CATEGORICAL_KEY));

	return numeric > categorical ? numeric : categorical;
}

/* Gives each feature a name, if only "", so that none is described twice. */
static GpfCatBoostKind
read_kind(GpfImport *import, GpfHead *head, const GpfJson *list, GpfFeatureKind feature_kind)
{
	GpfCatBoostKind kind = {.count = gpf_count(list)};
	const GpfJson *entries = gpf_items(import->scratch, list);

	kind.entries = GPF_NEW(import->scratch, const GpfJson *, kind.count);
	kind.indexes = GPF_NEW(import->scratch, int64_t, kind.count);
	kind.features = GPF_NEW(import->scratch, uint32_t, kind.count);
	for (size_t i = 0; i < kind.count; i++)
	{
		const GpfJson *name = gpf_find(&entries[i], "feature_id");

		kind.entries[i] = &entries[i];
		kind.indexes[i] = gpf_int(gpf_get(&entries[i], "feature_index"));
		kind.features[i] = (uint32_t) gpf_int(gpf_get(&entries[i], "flat_feature_index"));

		GpfFeature *feature = &head->inputs.features[kind.features[i]];

		if (kind.indexes[i] <= (i > 0 ? kind.indexes[i - 1] : -1) ||
			kind.indexes[i] > kind.features[i] || feature->name != NULL)
			refuse_numbering(list);
		feature->kind = feature_kind;
		feature->name = name != NULL ? gpf_name(&head->arena, name) : "";
	}
	return kind;
}

static void
fill_gaps(GpfImport *import, GpfHead *head)
{
	uint32_t n_gaps = 0;

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		if (head->inputs.features[i].name == NULL)
		{
			head->inputs.features[i].name = "";
			n_gaps++;
		}
	}
	if (n_gaps > 0)
		gpf_notice(
			import,
			"Pass NULL for a dropped feature. To score by name, give all the names with "
			"feature_names, or save the model without drop_unused_features().",
			"the model takes the first %u features of training by position, %u of which were "
			"dropped as unused",
			head->inputs.n_features, n_gaps);
}

/* Given no names, CatBoost leaves them empty or numbers them. */
static void
drop_made_up_names(GpfHead *head)
{
	bool all_numbered = true;
	bool any_empty = false;

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		char number[16];

		(void) snprintf(number, sizeof(number), "%u", i);
		all_numbered &= strcmp(head->inputs.features[i].name, number) == 0;
		any_empty |= head->inputs.features[i].name[0] == '\0';
	}
	for (uint32_t i = 0; i < head->inputs.n_features && (all_numbered || any_empty); i++)
		head->inputs.features[i].name = NULL;
}

GpfCatBoostFeatures
gpf_catboost_read_features(GpfImport *import, const GpfJson *info)
{
	GpfHead *head = &gpf_builder_forest(import->builder)->head;
	GpfCatBoostFeatures features;

	features.numeric = read_kind(import, head, gpf_find(info, NUMERIC_KEY), GPF_NUMERIC);
	features.categorical = read_kind(import, head, gpf_find(info, CATEGORICAL_KEY), GPF_HASHED);
	fill_gaps(import, head);
	drop_made_up_names(head);
	return features;
}
