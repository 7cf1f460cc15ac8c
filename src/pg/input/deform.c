/*
 * Deforms heap tuples an attribute at a time, with a cursor in each tuple.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "pg/input/deform.h"
#include "pg/input/value.h"

#define WORD_BITS ((int) (sizeof(uintptr_t) * BITS_PER_BYTE))

/* One word for each of several tuples, which the compiler keeps in vector registers. */
#define LANES 2
typedef uintptr_t Words
	__attribute__((vector_size(LANES * sizeof(uintptr_t)), may_alias, aligned(sizeof(uintptr_t))));

typedef struct Attribute
{
	const char **found; /* for each tuple */
	int16 length;
	char align;
	uint8 alignment_mask;
	const char
		*missing; /* its value in tuples that were written before it was added, if not null */
} Attribute;

struct GpfDeformer
{
	int n_attributes; /* up to the last that is wanted */
	bool has_missing;
	const char *unwanted[GPF_MOST_AT_ONCE];
	Attribute attributes[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct Cursors
{
	uintptr_t next[GPF_MOST_AT_ONCE];	 /* the address after the last value passed */
	uintptr_t present[GPF_MOST_AT_ONCE]; /* a bit for each attribute to come, set unless null */
} Cursors;

static const char *
missing_value(TupleDesc descriptor, int number)
{
	Form_pg_attribute described = TupleDescAttr(descriptor, number - 1);
	Datum *value = palloc(sizeof(Datum));
	bool is_null;

	*value = getmissingattr(descriptor, number, &is_null);
	return is_null ? NULL : gpf_datum_bytes(value, described->attbyval);
}

GpfDeformer *
gpf_deformer_create(TupleDesc descriptor, const Bitmapset *attributes)
{
	int count = Max(0, bms_prev_member(attributes, -1));
	GpfDeformer *deformer = palloc0(sizeof(GpfDeformer) + sizeof(Attribute) * count);

	Assert(count <= descriptor->natts);
	deformer->n_attributes = count;
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute described = TupleDescAttr(descriptor, i);
		Attribute *attribute = &deformer->attributes[i];

		*attribute = (Attribute){.found = deformer->unwanted,
								 .length = described->attlen,
								 .align = described->attalign,
								 .alignment_mask = att_align_nominal(1, described->attalign) - 1};
		if (!bms_is_member(i + 1, attributes))
			continue;
		attribute->found = palloc(sizeof(char *) * GPF_MOST_AT_ONCE);
		attribute->missing = described->atthasmissing ? missing_value(descriptor, i + 1) : NULL;
		deformer->has_missing |= attribute->missing != NULL;
	}
	return deformer;
}

const char *const *
gpf_deformed(const GpfDeformer *deformer, int attribute)
{
	Assert(deformer->attributes[attribute - 1].found != deformer->unwanted);
	return deformer->attributes[attribute - 1].found;
}

/* A word of the null bitmap, from attribute `first`. Attributes that the tuple lacks are null. */
static inline uintptr_t
present_bits(HeapTupleHeader tuple, int first)
{
	int n_left = HeapTupleHeaderGetNatts(tuple) - first;
	uintptr_t bits = ~(uintptr_t) 0;

	if (n_left <= 0)
		return 0;
	if (tuple->t_infomask & HEAP_HASNULL)
	{
		const bits8 *bitmap = tuple->t_bits + first / BITS_PER_BYTE;
		size_t room = (const bits8 *) tuple + tuple->t_hoff - bitmap;

		if (room >= sizeof(bits))
			memcpy(&bits, bitmap, sizeof(bits));
		else
			memcpy(&bits, bitmap, room);
	}
	return n_left >= WORD_BITS ? bits : bits & (((uintptr_t) 1 << n_left) - 1);
}

static inline void
pass_fixed_width(const Attribute *attribute, Cursors *cursors, int count)
{
	uintptr_t mask = attribute->alignment_mask;
	uintptr_t length = attribute->length;
	const char **found = attribute->found;

	for (int i = 0; i < count; i += LANES)
	{
		Words *next = (Words *) &cursors->next[i];
		Words *present = (Words *) &cursors->present[i];
		Words if_present = -(*present & 1);
		Words padding = -*next & mask;

		*(Words *) &found[i] = (*next + padding) & if_present;
		*next += (padding + length) & if_present;
		*present >>= 1;
	}
}

static inline void
pass_variable_width(const Attribute *attribute, Cursors *cursors, int count)
{
	const char **found = attribute->found;
	int length = attribute->length;

	for (int i = 0; i < count; i++)
	{
		const char *value = (const char *) cursors->next[i];
		bool is_present = cursors->present[i] & 1;

		cursors->present[i] >>= 1;
		if (!is_present)
			value = NULL;
		else if (likely(length == -1 && VARATT_IS_SHORT(value) && !VARATT_IS_EXTERNAL(value)))
			cursors->next[i] += VARSIZE_SHORT(value);
		else
		{
			value = (const char *) att_align_pointer(value, attribute->align, length, value);
			cursors->next[i] = (uintptr_t) att_addlength_pointer(value, length, value);
		}
		found[i] = value;
	}
}

static void
fill_in_missing(const GpfDeformer *deformer, const HeapTupleHeader *tuples, int count)
{
	for (int i = 0; i < count; i++)
	{
		for (int lacked = HeapTupleHeaderGetNatts(tuples[i]); lacked < deformer->n_attributes;
			 lacked++)
			deformer->attributes[lacked].found[i] = deformer->attributes[lacked].missing;
	}
}

void
gpf_deform(GpfDeformer *deformer, const HeapTupleHeader *tuples, int count)
{
	Cursors cursors;

	Assert(count > 0 && count <= GPF_MOST_AT_ONCE);
	for (int i = count; i % LANES != 0; i++)
		cursors.next[i] = cursors.present[i] = 0;
	for (int i = 0; i < count; i++)
	{
		/* Addresses can be aligned in place of offsets. */
		cursors.next[i] = (uintptr_t) tuples[i] + tuples[i]->t_hoff;
		Assert(cursors.next[i] % MAXIMUM_ALIGNOF == 0);
	}
	for (int number = 0; number < deformer->n_attributes; number++)
	{
		const Attribute *attribute = &deformer->attributes[number];

		for (int i = 0; number % WORD_BITS == 0 && i < count; i++)
			cursors.present[i] = present_bits(tuples[i], number);
		if (attribute->length > 0)
			pass_fixed_width(attribute, &cursors, count);
		else
			pass_variable_width(attribute, &cursors, count);
	}
	if (deformer->has_missing)
		fill_in_missing(deformer, tuples, count);
}
