/*
 * Seeded random tables and tuples for the page decoder.
 */
#include "random_table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/derived.h"
#include "random_numbers.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MOST_ATTRIBUTES 20
#define MOST_DERIVED ((GPF_MOST_TABLE_COLUMNS - GPF_MOST_TABLE_FEATURES) / 2) /* of each kind */
#define MOST_LISTED 8 /* values of a lookup, or edges of bins */
#define MOST_CATEGORIES 8
#define MOST_CATEGORY_BYTES 140
#define CACHE_ENTRIES 64
#define TOAST_POINTER_BYTES 16

/* The share of a table's values that make their tuple one to decline, for each reason. */
#define RARELY 0.01

typedef struct Type
{
	GpfSqlType sql;
	GpfTypeKind kind;
} Type;

static const Type types[] = {
	{{700, 4, 4}, GPF_TYPE_FLOAT4},	   {{701, 8, 8}, GPF_TYPE_FLOAT8},
	{{21, 2, 2}, GPF_TYPE_INT2},	   {{23, 4, 4}, GPF_TYPE_INT4},
	{{20, 8, 8}, GPF_TYPE_INT8},	   {{16, 1, 1}, GPF_TYPE_BOOL},
	{{1700, -1, 4}, GPF_TYPE_NUMERIC}, {{25, -1, 4}, GPF_TYPE_TEXT},
	{{1042, -1, 4}, GPF_TYPE_BPCHAR},  {{2950, 16, 1}, GPF_TYPE_OTHER}, /* uuid */
	{{19, 64, 1}, GPF_TYPE_OTHER},										/* name */
	{{829, 6, 4}, GPF_TYPE_OTHER},										/* macaddr */
	{{1266, 12, 8}, GPF_TYPE_OTHER},									/* timetz */
	{{602, -1, 8}, GPF_TYPE_OTHER},										/* path */
};

/* Values, limits, gaps, lookups and edges all come from here, so that they meet. Ascending. */
static const double landmarks[] = {-INFINITY, -1e300, -7, -1.5, 0,		  0.1,	0.1f,
								   1,		  2,	  3,  50,	16777217, 1e39, INFINITY};

typedef struct Category
{
	char bytes[MOST_CATEGORY_BYTES];
	uint32_t length;
} Category;

/* An attribute, or all the elements of an array. */
typedef struct Attribute
{
	const Type *type;
	bool holds_names;
	Category categories[MOST_CATEGORIES]; /* distinct */
	uint32_t n_categories;
} Attribute;

struct GpfRandomTable
{
	uint64_t state;
	uint32_t n_attributes;
	Attribute attributes[MOST_ATTRIBUTES];
	GpfWidth widths[MOST_ATTRIBUTES];

	GpfPageForm form;
	Type array_type;
	Attribute element;

	GpfInputs inputs;
	GpfFeature features[GPF_MOST_TABLE_FEATURES];
	GpfPageField fields[GPF_MOST_TABLE_FEATURES];
	uint32_t n_known[GPF_MOST_TABLE_FEATURES]; /* of the first of its attribute's categories */
	GpfDerived derived;
	GpfLookup lookups[MOST_DERIVED];
	GpfIntervals bins[MOST_DERIVED];
	double lists[2 * MOST_DERIVED][MOST_LISTED];

	GpfPageDecoder *decoder;
};

/* What a value that has been drawn means. */
typedef struct Meaning
{
	GpfVerdict verdict;
	bool is_null;
	uint32_t category; /* MOST_CATEGORIES for one that no feature knows */
	double number;
	double float32; /* the number for a model that rounds it */
} Meaning;

static void *
allocate(size_t bytes)
{
	void *memory = calloc(1, bytes);

	if (memory == NULL)
		abort();
	return memory;
}

static double
landmark(uint64_t *state)
{
	return landmarks[below(state, COUNT(landmarks))];
}

static void
draw_bytes(uint64_t *state, char *bytes, uint32_t length)
{
	/* Zeros look like padding, and ones like the start of a TOAST pointer. */
	for (uint32_t i = 0; i < length; i++)
		bytes[i] = (char) below(state, chance(state, 0.3) ? 2 : 256);
}

/* Lengths reach each size of key, and both sizes of length word. */
static uint32_t
draw_length(uint64_t *state, const Type *type)
{
	if (type->sql.length > 0)
		return type->sql.length;
	return chance(state, 0.1) ? MOST_CATEGORY_BYTES - below(state, 20)
							  : below(state, chance(state, 0.5) ? 10 : 62);
}

static bool
is_category(const Attribute *attribute, const Category *category)
{
	for (uint32_t i = 0; i < attribute->n_categories; i++)
		if (attribute->categories[i].length == category->length &&
			memcmp(attribute->categories[i].bytes, category->bytes, category->length) == 0)
			return true;
	return false;
}

/* A new one, which often differs from an old one in just one bit. */
static Category
draw_category(uint64_t *state, const Attribute *attribute)
{
	Category category = {.length = 0};

	do
	{
		if (attribute->n_categories > 0)
			category = attribute->categories[below(state, attribute->n_categories)];
		if (category.length > 0 && chance(state, 0.5))
		{
			uint32_t bit = below(state, 8 * category.length);

			category.bytes[bit / 8] ^= (char) (1 << bit % 8);
		}
		else
		{
			category.length = draw_length(state, attribute->type);
			draw_bytes(state, category.bytes, category.length);
		}
	} while (is_category(attribute, &category));
	return category;
}

static void
draw_attribute(uint64_t *state, const Type *type, Attribute *attribute)
{
	attribute->type = type;
	attribute->holds_names = type->kind > GPF_TYPE_NUMERIC || chance(state, 0.15);
	for (uint32_t i = 0; attribute->holds_names && i < MOST_CATEGORIES; i++)
	{
		attribute->categories[i] = draw_category(state, attribute);
		attribute->n_categories++;
	}
}

static GpfWidth
width_of(const Type *type, bool has_default)
{
	return (GpfWidth){type->sql.length, type->sql.alignment - 1, has_default};
}

static const Attribute *
source_of(const GpfRandomTable *table, uint32_t feature)
{
	return table->form == GPF_PAGE_ATTRIBUTES ? &table->attributes[table->fields[feature].attribute]
											  : &table->element;
}

/* A code, or a hash that float32 would spoil. The last is a name that stands for missing. */
static double
category_number(const GpfRandomTable *table, uint32_t feature, uint32_t category)
{
	if (category == MOST_CATEGORIES - 1)
		return NAN;
	if (table->features[feature].kind == GPF_HASHED && category > 2)
		return UINT32_MAX - category;
	return (category + feature) % 7;
}

static void
draw_feature(GpfRandomTable *table, uint32_t number, uint32_t attribute)
{
	uint64_t *state = &table->state;
	GpfFeature *feature = &table->features[number];
	GpfPageField *field = &table->fields[number];

	field->attribute = attribute;

	const Attribute *source = source_of(table, number);

	field->kind = source->type->kind;
	field->type = source->type->sql.oid;
	field->to_float32 = table->inputs.float32_input && chance(state, 0.8);
	field->takes_names = source->holds_names;
	feature->rules = chance(state, 0.1) ? GPF_REFUSES_MISSING : 0;
	if (source->holds_names)
	{
		feature->kind = chance(state, 0.5) ? GPF_NAMED : GPF_HASHED;
		if (feature->kind == GPF_HASHED && chance(state, 0.8))
			feature->rules |= GPF_FILLS_MISSING;
		table->n_known[number] =
			chance(state, 0.05) ? below(state, MOST_CATEGORIES) : MOST_CATEGORIES;
		return;
	}
	if (chance(state, 0.1))
	{
		feature->rules |= GPF_HAS_LIMITS;
		feature->minimum = landmarks[below(state, 4)];
		feature->maximum = landmarks[COUNT(landmarks) - 1 - below(state, 4)];
	}
	if (chance(state, 0.3))
	{
		uint32_t least = below(state, COUNT(landmarks) - 2);

		feature->rules |= GPF_HAS_GAP;
		feature->gap = (GpfGap){landmarks[least], landmarks[least + below(state, 3)], NAN};
		if (chance(state, 0.7))
			feature->gap.fill = landmark(state);
	}
}

/* Returns how many it put in the list, ascending. A hashed feature's ends among its hashes. */
static uint32_t
draw_list(GpfRandomTable *table, uint32_t feature, double *list)
{
	bool is_hashed = table->features[feature].kind == GPF_HASHED;
	uint32_t most = below(&table->state, MOST_LISTED + 1);
	uint32_t count = 0;

	for (uint32_t i = 0; i < COUNT(landmarks) && count < most; i++)
		if (chance(&table->state, 0.5))
			list[count++] = is_hashed && i >= 7 ? UINT32_MAX - 14 + i : landmarks[i];
	return count;
}

static void
draw_derived(GpfRandomTable *table)
{
	GpfInputs *inputs = &table->inputs;
	GpfDerived *derived = &table->derived;

	*derived = (GpfDerived){.lookups = table->lookups, .bins = table->bins};
	derived->n_lookups = below(&table->state, MOST_DERIVED + 1);
	derived->n_bins = below(&table->state, MOST_DERIVED + 1);
	for (uint32_t i = 0; i < derived->n_lookups + derived->n_bins; i++)
	{
		uint32_t feature = below(&table->state, inputs->n_features);
		uint32_t count = draw_list(table, feature, table->lists[i]);

		if (i < derived->n_lookups)
			table->lookups[i] = (GpfLookup){feature, count, table->lists[i]};
		else
			table->bins[i - derived->n_lookups] = (GpfIntervals){feature, count, table->lists[i]};
	}
	inputs->derived = derived;
	inputs->n_columns += derived->n_lookups + derived->n_bins;
}

GpfPageDecoder *
gpf_new_page_decoder(const GpfPageSource *source)
{
	GpfPageDecoder *decoder = allocate(gpf_write_page_decoder(source, NULL));

	gpf_write_page_decoder(source, decoder);
	return decoder;
}

/* The decoder is given copies of the keys, which are then freed, since it must not point at any. */
static void
write_decoder(GpfRandomTable *table, GpfRowType row_type)
{
	struct Known
	{
		GpfCategoryEntry entries[CACHE_ENTRIES];
		Category categories[MOST_CATEGORIES];
	} *known = allocate(table->inputs.n_features * sizeof(*known));
	GpfCategoryCache caches[GPF_MOST_TABLE_FEATURES] = {0};
	GpfPageSource source = {&table->inputs, row_type,	   table->form, {0},
							table->widths,	table->fields, caches};

	for (uint32_t f = 0; f < table->inputs.n_features; f++)
		for (uint32_t i = 0; i < table->n_known[f]; i++)
		{
			Category *category = &known[f].categories[i];
			GpfCategoryEntry entry = {.number = category_number(table, f, i)};

			*category = source_of(table, f)->categories[i];
			caches[f] = (GpfCategoryCache){known[f].entries, CACHE_ENTRIES - 1, i + 1};
			gpf_make_category_key(table->fields[f].type, category->bytes, category->length,
								  &entry.key);
			*gpf_probe_category(&caches[f], 0, &entry.key) = entry;
		}
	if (table->form != GPF_PAGE_ATTRIBUTES)
		source.element = width_of(table->element.type, false);
	table->decoder = gpf_new_page_decoder(&source);
	free(known);
}

/* Makes one attribute an array or a vector, and returns its number. */
static uint32_t
draw_array(GpfRandomTable *table, uint64_t seed)
{
	uint32_t number = below(&table->state, table->n_attributes);
	const Type *element = &types[table->form == GPF_PAGE_ARRAY ? seed / 2 % COUNT(types) : 0];

	draw_attribute(&table->state, element, &table->element);
	table->array_type = (Type){{0, -1, element->sql.alignment == 8 ? 8 : 4}, GPF_TYPE_OTHER};
	table->attributes[number].type = &table->array_type;
	return number;
}

GpfRandomTable *
gpf_random_table(uint64_t seed)
{
	GpfRandomTable *table = allocate(sizeof(GpfRandomTable));
	GpfInputs *inputs = &table->inputs;
	uint64_t *state = &table->state;

	*state = seed;
	table->form = seed % 2 ? GPF_PAGE_ARRAY : seed % 8 == 6 ? GPF_PAGE_VECTOR : GPF_PAGE_ATTRIBUTES;
	table->n_attributes = 1 + below(state, MOST_ATTRIBUTES);
	for (uint32_t i = 0; i < table->n_attributes; i++)
		draw_attribute(state, &types[below(state, COUNT(types))], &table->attributes[i]);

	uint32_t array = table->form != GPF_PAGE_ATTRIBUTES ? draw_array(table, seed) : 0;

	for (uint32_t i = 0; i < table->n_attributes; i++)
		table->widths[i] = width_of(table->attributes[i].type, chance(state, 0.2));

	inputs->n_features = inputs->n_columns = 1 + below(state, GPF_MOST_TABLE_FEATURES);
	inputs->features = table->features;
	inputs->float32_input = chance(state, 0.5);
	inputs->missing_value = chance(state, 0.5) ? landmark(state) : NAN;
	for (uint32_t i = 0; i < inputs->n_features; i++)
		draw_feature(table, i,
					 table->form == GPF_PAGE_ATTRIBUTES ? below(state, table->n_attributes)
														: array);
	if (chance(state, 0.6))
		draw_derived(table);
	write_decoder(table, inputs->float32_input || chance(state, 0.2) ? GPF_FLOAT32 : GPF_FLOAT64);
	return table;
}

void
gpf_free_random_table(GpfRandomTable *table)
{
	free(table->decoder);
	free(table);
}

const GpfInputs *
gpf_table_inputs(const GpfRandomTable *table)
{
	return &table->inputs;
}

const GpfPageDecoder *
gpf_table_decoder(const GpfRandomTable *table)
{
	return table->decoder;
}

/* Midway between two float8 values, or a unit of the last place to either side of that. */
static void
draw_midpoint(uint64_t *state, char *text)
{
	uint64_t odd = next_random(state) >> 10 | UINT64_C(1) << 53 | 1;
	uint32_t scale = chance(state, 0.5) ? below(state, 21) : 0;
	__uint128_t integer = (__uint128_t) odd << (scale == 0 ? below(state, 64) : 0);
	char reversed[GPF_NUMERIC_TEXT_BYTES];
	uint32_t count = 0;

	/* odd / 2^scale is odd * 5^scale / 10^scale. */
	for (uint32_t i = 0; i < scale; i++)
		integer *= 5;
	for (integer = integer - 1 + below(state, 3); integer > 0; integer /= 10)
	{
		reversed[count++] = (char) ('0' + integer % 10);
		if (count == scale)
			reversed[count++] = '.';
	}
	while (count > 0)
		*text++ = reversed[--count];
	*text = '\0';
}

void
gpf_random_numeric(uint64_t *state, char text[GPF_NUMERIC_TEXT_BYTES])
{
	if (chance(state, 0.5))
		*text++ = '-';
	if (chance(state, 0.3))
	{
		draw_midpoint(state, text);
		return;
	}

	/* Digits are stored in fours, counted from the point. */
	bool is_short = chance(state, 0.5);
	uint32_t scale = below(state, is_short ? 9 : 29);
	uint32_t point = below(state, is_short ? 9 : 37 - (scale + 3) / 4 * 4);
	uint32_t first = chance(state, 0.7) ? 0 : below(state, point + scale + 1);
	uint32_t end = chance(state, 0.7) ? point + scale : first + below(state, 9);

	*text++ = '0';
	for (uint32_t i = 0; i < point + scale; i++)
	{
		if (i == point)
			*text++ = '.';
		*text++ = (char) ('0' + (i >= first && i < end ? below(state, 10) : 0));
	}
	*text = '\0';
}

static void
draw_numeric(uint64_t *state, GpfDatum *datum, Meaning *meaning)
{
	static const char *const unusual[] = {
		"NaN",
		"Infinity",
		"1000000000000000000000000000000000000",
		"0.00000000000000000000000000001",
		"123456789012345678.000000000000000001",
		"1.0000000000000000000000000000000000000000000000000000000000000000"};
	char text[GPF_NUMERIC_TEXT_BYTES];

	if (chance(state, RARELY))
	{
		meaning->verdict = GPF_UNUSUAL_NUMERIC;
		gpf_write_numeric(datum, unusual[below(state, COUNT(unusual))]);
		return;
	}
	if (chance(state, 0.5))
		gpf_random_numeric(state, text);
	else
		(void) snprintf(text, sizeof(text), "%.2f", fmin(fmax(landmark(state), -1e20), 1e20));
	gpf_write_numeric(datum, text);

	/* A numeric has no negative zero. */
	meaning->number = meaning->float32 = strtod(text, NULL) + 0.0;
}

static void
draw_float(uint64_t *state, GpfDatum *datum, Meaning *meaning)
{
	static const double odd[] = {NAN, -0.0, 1e-40, 5e-324};
	double wide = chance(state, 0.6)   ? landmark(state)
				  : chance(state, 0.2) ? odd[below(state, COUNT(odd))]
									   : uniform(state) * 8 - 4;
	float narrow = (float) wide;
	bool is_wide = datum->type.length == sizeof(wide);

	gpf_write_bytes(datum, is_wide ? (void *) &wide : &narrow, datum->type.length);
	meaning->number = meaning->float32 = is_wide ? wide : narrow;
}

static void
draw_integer(uint64_t *state, GpfDatum *datum, Meaning *meaning)
{
	int64_t integer = (int64_t) next_random(state) >> (64 - 8 * datum->type.length);

	if (datum->type.length == sizeof(bool))
		integer &= 1;
	else if (chance(state, 0.6))
		integer %= 8;
	else if (datum->type.length == sizeof(int64_t) && chance(state, 0.5))
		integer = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1; /* as a float8, a tie for float32 */
	gpf_write_bytes(datum, &integer, datum->type.length);
	meaning->number = (double) integer;
	meaning->float32 = (float) integer;
}

static Meaning
draw_value(uint64_t *state, const Attribute *attribute, bool may_be_null, GpfDatum *datum)
{
	Meaning meaning = {GPF_DECODED, .is_null = may_be_null && chance(state, 0.2)};

	datum->type = attribute->type->sql;
	datum->storage = meaning.is_null	  ? GPF_STORED_NULL
					 : chance(state, 0.8) ? GPF_STORED_PACKED
										  : GPF_STORED_PLAIN;
	if (meaning.is_null)
		return meaning;
	if (attribute->holds_names)
	{
		meaning.category = chance(state, RARELY) ? MOST_CATEGORIES : below(state, MOST_CATEGORIES);

		Category category = meaning.category < MOST_CATEGORIES
								? attribute->categories[meaning.category]
								: draw_category(state, attribute);

		gpf_write_bytes(datum, category.bytes, category.length);
	}
	else if (attribute->type->kind == GPF_TYPE_NUMERIC)
		draw_numeric(state, datum, &meaning);
	else if (attribute->type->kind <= GPF_TYPE_FLOAT8)
		draw_float(state, datum, &meaning);
	else
		draw_integer(state, datum, &meaning);
	return meaning;
}

/* Returns what becomes of a tuple that needs the array. */
static GpfVerdict
draw_elements(GpfRandomTable *table, bool may_be_null, GpfDatum *array, Meaning *meanings)
{
	uint64_t *state = &table->state;
	GpfDatum elements[GPF_MOST_TABLE_FEATURES + 1];
	bool is_vector = table->form == GPF_PAGE_VECTOR;
	uint32_t count = table->inputs.n_features;
	uint32_t n_dimensions = !is_vector && chance(state, 2 * RARELY) ? 2 * below(state, 2) : 1;

	for (uint32_t i = 0; i <= count; i++)
		meanings[i] = draw_value(state, &table->element, may_be_null && !is_vector, &elements[i]);
	if (chance(state, 2 * RARELY))
		count = chance(state, 0.5) ? count + 1 : count - 1;
	if (is_vector)
		gpf_write_vector(array, elements, count);
	else
		gpf_write_array(array, elements, count, n_dimensions);
	array->type = table->array_type.sql;
	array->storage = chance(state, RARELY) ? GPF_STORED_NULL
					 : chance(state, 0.6)  ? GPF_STORED_PACKED
										   : GPF_STORED_PLAIN;
	if (array->storage == GPF_STORED_NULL)
		return GPF_NULL_ARRAY;
	return n_dimensions == 1 && count == table->inputs.n_features ? GPF_DECODED : GPF_WRONG_SHAPE;
}

/* A compressed value keeps its bytes, so that only its length word gives it away. */
static void
maybe_toast(uint64_t *state, GpfDatum *datum, Meaning *meaning)
{
	if (datum->type.length > 0 || datum->storage == GPF_STORED_NULL || !chance(state, 4 * RARELY))
		return;
	meaning->verdict = chance(state, 0.5) ? GPF_IS_COMPRESSED : GPF_IS_TOASTED;
	datum->storage =
		meaning->verdict == GPF_IS_TOASTED ? GPF_STORED_TOASTED : GPF_STORED_COMPRESSED;
	if (datum->storage == GPF_STORED_TOASTED)
	{
		datum->length = TOAST_POINTER_BYTES;
		draw_bytes(state, datum->bytes, datum->length);
	}
}

static GpfVerdict
judge_value(const GpfRandomTable *table, uint32_t feature, const Meaning *value, double *number)
{
	const GpfPageField *field = &table->fields[feature];

	if (value->verdict != GPF_DECODED)
		return value->verdict;
	if (value->is_null)
		*number = NAN;
	else if (!field->takes_names)
		*number = field->to_float32 ? value->float32 : value->number;
	else if (value->category < table->n_known[feature])
		*number = category_number(table, feature, value->category);
	else
		return GPF_UNKNOWN_CATEGORY;
	if (gpf_feature_accepts(&table->features[feature], *number))
		return GPF_DECODED;
	return isnan(*number) ? GPF_MISSING_IS_REFUSED : GPF_BEYOND_LIMITS;
}

void
gpf_random_tuple(GpfRandomTable *table, GpfRandomTuple *tuple)
{
	uint64_t *state = &table->state;
	GpfDatum values[MOST_ATTRIBUTES];
	Meaning meanings[MOST_ATTRIBUTES] = {0};
	Meaning elements[GPF_MOST_TABLE_FEATURES + 1] = {0};
	bool may_be_null = chance(state, 0.4);

	/* A tuple that was written before the last attributes were added lacks them. */
	uint32_t count = chance(state, 0.1) ? below(state, table->n_attributes) : table->n_attributes;

	for (uint32_t i = 0; i < table->n_attributes; i++)
	{
		bool is_array = table->attributes[i].type == &table->array_type;

		if (i >= count)
		{
			meanings[i] = (Meaning){is_array ? GPF_NULL_ARRAY : GPF_DECODED, .is_null = true};
			if (table->widths[i].has_default)
				meanings[i].verdict = GPF_LACKS_DEFAULT;
			continue;
		}
		meanings[i] = is_array ? (Meaning){draw_elements(table, may_be_null, &values[i], elements)}
							   : draw_value(state, &table->attributes[i], may_be_null, &values[i]);
		maybe_toast(state, &values[i], &meanings[i]);
	}
	tuple->length = gpf_write_tuple(tuple->bytes, values, count);
	tuple->verdict = GPF_DECODED;
	for (uint32_t i = 0; i < table->inputs.n_features && tuple->verdict == GPF_DECODED; i++)
	{
		const Meaning *value = &meanings[table->fields[i].attribute];

		if (table->form != GPF_PAGE_ATTRIBUTES && value->verdict == GPF_DECODED)
			value = &elements[i];
		tuple->verdict = judge_value(table, i, value, &tuple->features[i]);
	}
}
