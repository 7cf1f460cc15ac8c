/*
 * Which features may have categories in other spellings, and which hashed names a model knows.
 */
#include "model/spelling.h"

#include <string.h>

#include "model/tables.h"

/* 0.1.0 tried "True" and "1" for any boolean, and "2.0" if all the names were numbers. */
static bool
needs_rule(const GpfFeature *feature, const char *name)
{
	size_t length = strlen(name);

	if (length == 0 || feature->numeric_names)
		return false;
	return name[length - 1] == ' ' || strcmp(name, "TRUE") == 0 || strcmp(name, "FALSE") == 0 ||
		   (name[length - 1] == '0' && strchr(name, '.') != NULL &&
			strspn(name, "-.0123456789") == length);
}

void
gpf_allow_spellings(GpfInputs *inputs)
{
	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		GpfFeature *feature = &inputs->features[i];
		bool is_needed = feature->kind == GPF_HASHED || (feature->rules & GPF_OTHER_HASH);

		for (uint32_t code = 0; code < feature->n_categories && !is_needed; code++)
			is_needed = needs_rule(feature, feature->categories[code]);
		if (is_needed)
			feature->rules |= GPF_ANY_SPELLING;
	}
}

/* Whether a part of a key gets the hash of the feature's name as it is. */
static bool
reads_hash(const GpfInputs *inputs, const GpfKeyPart *part, uint32_t feature)
{
	const GpfMap *map = gpf_part_map(inputs, part);

	return map != NULL ? map->hashes_other && map->intervals.feature == feature
					   : part->feature == feature;
}

static bool
table_knows(const GpfInputs *inputs, const GpfTable *table, uint32_t feature, uint32_t hash)
{
	bool is_keyed_by_it = false;

	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		if (table->parts[i].kind != GPF_PART_HASH)
			continue;
		if (!reads_hash(inputs, &table->parts[i], feature))
			return false;
		is_keyed_by_it = true;
	}
	return is_keyed_by_it && gpf_table_has_hash(table, hash);
}

bool
gpf_knows_hash(const GpfInputs *inputs, uint32_t feature, uint32_t hash)
{
	const GpfDerived *derived = inputs->derived;

	for (uint32_t i = 0; derived != NULL && i < derived->n_lookups; i++)
		if (derived->lookups[i].feature == feature &&
			gpf_lookup_code(&derived->lookups[i], hash) >= 0)
			return true;
	for (uint32_t i = 0; derived != NULL && i < derived->n_tables; i++)
		if (table_knows(inputs, &derived->tables[i], feature, hash))
			return true;
	return false;
}
