/*
 * Reads the keys that plain files of every kind may have: their features and their task.
 */
#include <math.h>

#include "import/plain/plain.h"

int
gpf_plain_choice(const GpfJson *object, const char *key, const char *const *choices, int otherwise)
{
	const GpfJson *value = gpf_find(object, key);

	return value != NULL ? gpf_choice(value, choices) : otherwise;
}

double
gpf_plain_number(const GpfJson *object, const char *key, double otherwise)
{
	const GpfJson *value = gpf_find(object, key);

	return value != NULL ? gpf_double(value) : otherwise;
}

GpfTask
gpf_plain_task(const GpfJson *document)
{
	/* In the order of GpfTask. */
	static const char *const tasks[] = {"regression", "binary",	  "multiclass", "multilabel",
										"ranking",	  "survival", "anomaly",	NULL};
	size_t n_labels = gpf_count(gpf_find(document, "class_labels"));
	GpfTask implied = n_labels == 2 ? GPF_BINARY : GPF_MULTICLASS;

	return gpf_plain_choice(document, "task", tasks,
							(int) (n_labels > 0 ? implied : GPF_REGRESSION));
}

static void
read_feature(GpfImport *import, GpfHead *head, const GpfJson *entry, GpfFeature *feature)
{
	static const char *const unknowns[] = {"error", "other", NULL};
	static const char *const missings[] = {"allowed", "error", NULL};
	double minimum = gpf_plain_number(entry, "minimum", -INFINITY);
	double maximum = gpf_plain_number(entry, "maximum", INFINITY);

	if (gpf_find(entry, "name") != NULL)
		feature->name = gpf_name(&head->arena, gpf_get(entry, "name"));
	gpf_name_categories(import, feature, gpf_find(entry, "categories"));
	if (gpf_plain_choice(entry, "unknown", unknowns, 0) && gpf_find(entry, "categories") != NULL)
	{
		feature->kind = GPF_NAMED;
		feature->rules |= GPF_OTHER_CODE;
	}
	if (gpf_plain_choice(entry, "missing", missings, 0))
		feature->rules |= GPF_REFUSES_MISSING;
	if (minimum != -INFINITY || maximum != INFINITY)
	{
		feature->rules |= GPF_HAS_LIMITS;
		feature->minimum = minimum;
		feature->maximum = maximum;
	}
}

void
gpf_plain_read_features(GpfImport *import, GpfHead *head, const GpfJson *features)
{
	static const char *const unknowns[] = {"error", "missing", NULL};
	static const char *const arrays[] = {"codes", "names", NULL};
	const GpfJson *document = import->document;
	const GpfJson *list = features != NULL ? features : gpf_find(document, "category_names");

	if (list != NULL)
		gpf_expect_items(list, head->inputs.n_features);
	if (features == NULL)
		gpf_name_features(import, gpf_find(document, "feature_names"));

	const GpfJson *entries = gpf_items(import->scratch, list);

	for (uint32_t i = 0; list != NULL && i < head->inputs.n_features; i++)
	{
		if (features != NULL)
			read_feature(import, head, &entries[i], &head->inputs.features[i]);
		else
			gpf_name_categories(import, &head->inputs.features[i], &entries[i]);
	}
	head->inputs.unknown_is_missing = gpf_plain_choice(document, "unknown_category", unknowns, 0);
	head->inputs.array_categories =
		GPF_ARRAYS_HOLD_CODES + gpf_plain_choice(document, "array_categories", arrays, -1);
}
