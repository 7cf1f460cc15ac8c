/*
 * Reads the category names that XGBoost stores from 3.1, as strings or as integers.
 */
#include <inttypes.h>
#include <stdio.h>

#include "import/number.h"
#include "import/xgboost/xgboost.h"

/* The types of integer category names run from here as i8, u8, i16, u16, i32, u32, i64, u64. */
#define FIRST_INTEGER_TYPE 9
#define LAST_INTEGER_TYPE 16

/* UBJSON has no wide unsigned integers, so they come as signed ones of the same width. */
static void
read_integer_names(const GpfXgboostModel *model, GpfFeature *feature, const GpfJson *encoding)
{
	int64_t type = gpf_int(gpf_get(encoding, "type"));

	if (type < FIRST_INTEGER_TYPE || type > LAST_INTEGER_TYPE)
		gpf_fail(GPF_UNSUPPORTED, "Train with categories that are strings or integers.",
				 "category names of type %" PRId64 " are not supported", type);

	GpfArena *arena = &model->head->arena;
	size_t count = gpf_count(gpf_get(encoding, "values"));
	const int64_t *values = gpf_ints(model->import->scratch, gpf_get(encoding, "values"), count);
	bool is_unsigned = (type - FIRST_INTEGER_TYPE) % 2 == 1;
	uint64_t mask = UINT64_MAX >> (64 - (8 << (type - FIRST_INTEGER_TYPE) / 2));
	const char **names = GPF_NEW(arena, const char *, count);

	for (size_t i = 0; i < count; i++)
	{
		char name[GPF_NUMBER_BYTES];
		int length = is_unsigned
						 ? snprintf(name, sizeof(name), "%" PRIu64, (uint64_t) values[i] & mask)
						 : snprintf(name, sizeof(name), "%" PRId64, values[i]);

		gpf_check_cancel();
		names[i] = gpf_copy_text(arena, name, (size_t) length);
	}
	gpf_set_categories(feature, names, count, true);
}

/*
 * Returns false if the names cannot be trusted. From pandas, 3.1 to 3.3 counted characters in place
 * of bytes, which shifts every name after one that is not ASCII, perhaps onto a neighbour's.
 * Nothing in the file shows whether that happened.
 */
static bool
read_string_names(const GpfXgboostModel *model, GpfFeature *feature, const GpfJson *encoding)
{
	GpfArena *scratch = model->import->scratch;
	size_t n_bytes = gpf_count(gpf_get(encoding, "values"));
	size_t n_names = gpf_count(gpf_get(encoding, "offsets")) - 1;
	const int64_t *bytes = gpf_ints(scratch, gpf_get(encoding, "values"), n_bytes);
	const int64_t *offsets = gpf_ints(scratch, gpf_get(encoding, "offsets"), n_names + 1);
	const char **names = GPF_NEW(&model->head->arena, const char *, n_names);
	char *text = GPF_NEW(scratch, char, n_bytes);

	for (size_t i = 0; i < n_bytes; i++)
	{
		text[i] = (char) bytes[i];
		if ((bytes[i] & 0x80) != 0 && model->version < GPF_XGBOOST(3, 4, 0))
			return false;
	}
	for (size_t i = 0; i < n_names; i++)
	{
		if (offsets[i] < 0 || offsets[i] > offsets[i + 1] || (size_t) offsets[i + 1] > n_bytes)
			gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the offsets of the category names are wrong");

		size_t length = (size_t) (offsets[i + 1] - offsets[i]);

		gpf_check_cancel();
		names[i] = gpf_copy_text(&model->head->arena, text + offsets[i], length);
		if (!gpf_is_text(names[i], length))
			return false;
	}
	gpf_set_categories(feature, names, n_names, false);
	return true;
}

void
gpf_xgboost_read_category_names(const GpfXgboostModel *model)
{
	const GpfJson *list = model->encodings;

	gpf_expect_items(list, model->head->inputs.n_features);

	const GpfJson *encodings = gpf_items(model->import->scratch, list);

	for (uint32_t i = 0; i < model->head->inputs.n_features; i++)
	{
		GpfFeature *feature = &model->head->inputs.features[i];
		const GpfJson *offsets = gpf_find(&encodings[i], "offsets");

		if (offsets == NULL && gpf_count(gpf_find(&encodings[i], "values")) > 0)
			read_integer_names(model, feature, &encodings[i]);
		else if (gpf_count(offsets) > 1 && !read_string_names(model, feature, &encodings[i]))
			gpf_notice(
				model->import, "Pass its categories as codes, or train with XGBoost 3.4.",
				"the category names of feature \"%s\" are left out, since XGBoost before 3.4 "
				"damages names that are not ASCII",
				feature->name != NULL ? feature->name : "?");
	}
}
