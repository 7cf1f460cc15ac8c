/*
 * Which features may have categories in other spellings, and which hashed names a model knows.
 */
#include "model/spelling.h"

#include <string.h>

#include "model/keys.h"

#define MOST_PARTS_TO_TRY 4

/* Even without the rule, a boolean may be "True" or "1", and among numeric names 2 may be "2.0". */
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
is_keyed_by_it_alone(const GpfInputs *inputs, const GpfTable *table, uint32_t feature)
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
	return is_keyed_by_it && table->n_parts <= MOST_PARTS_TO_TRY;
}

/* A table has every name that training saw, but a lookup only those that some split tests. */
GpfSighting
gpf_hash_sighting(const GpfInputs *inputs, uint32_t feature, uint32_t hash)
{
	const GpfDerived *derived = inputs->derived;
	GpfSighting sighting = GPF_PERHAPS_SEEN;

	for (uint32_t i = 0; derived != NULL && i < derived->n_lookups; i++)
		if (derived->lookups[i].feature == feature &&
			gpf_lookup_code(&derived->lookups[i], hash) >= 0)
			return GPF_SEEN;
	for (uint32_t i = 0; derived != NULL && i < derived->n_tables; i++)
	{
		if (!is_keyed_by_it_alone(inputs, &derived->tables[i], feature))
			continue;
		if (gpf_table_has_hash(&derived->tables[i], hash))
			return GPF_SEEN;
		sighting = GPF_NEVER_SEEN;
	}
	return sighting;
}
