/*
 * Deforms heap tuples an attribute at a time, with a cursor in each tuple.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "pg/input/deform.h"
#include "pg/input/value.h"

#define WORD_BITS ((int) (sizeof(uintptr_t) * BITS_PER_BYTE))

/* One word for each of several tuples, which the compiler keeps in vector registers. */
#define LANES 4
typedef uintptr_t Words
	__attribute__((vector_size(LANES * sizeof(uintptr_t)), may_alias, aligned(sizeof(uintptr_t))));

typedef struct Attribute
{
	const char **found; /* for each tuple */
	int16 length;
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
	uintptr_t present[GPF_MOST_AT_ONCE]; /* one word of the null bitmap */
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
static pg_attribute_always_inline uintptr_t
present_bits(const GpfDeformer *deformer, HeapTupleHeader tuple, int first)
{
	int n_attributes = HeapTupleHeaderGetNatts(tuple);
	uintptr_t bits = ~(uintptr_t) 0;

	if (unlikely(n_attributes < deformer->n_attributes))
	{
		if (n_attributes <= first)
			return 0;
		bits >>= Max(0, first + WORD_BITS - n_attributes);
	}
	if (!(tuple->t_infomask & HEAP_HASNULL))
		return bits;

	const bits8 *bitmap = tuple->t_bits + first / BITS_PER_BYTE;
	size_t room = (const bits8 *) tuple + tuple->t_hoff - bitmap;
	uintptr_t word = bitmap[0];

	/* The header is padded to a whole word, and the bitmap starts one byte short of one. */
	Assert(room == 1 || room >= sizeof(word));
	if (room >= sizeof(word))
		memcpy(&word, bitmap, sizeof(word));
	return bits & word;
}

static pg_attribute_always_inline void
pass_fixed_width(const Attribute *attribute, int bit, Cursors *cursors, int count)
{
	uintptr_t mask = attribute->alignment_mask;
	uintptr_t length = attribute->length;
	const char **found = attribute->found;

	for (int i = 0; i < count; i += LANES)
	{
		Words *next = (Words *) &cursors->next[i];
		Words *present = (Words *) &cursors->present[i];
		Words if_present = -(*present >> bit & 1);
		Words padding = -*next & mask;

		*(Words *) &found[i] = (*next + padding) & if_present;
		*next += (padding + length) & if_present;
	}
}

/* Nothing follows the last attribute that is wanted, so its length need not be read. */
static pg_attribute_always_inline void
pass_variable_width(const Attribute *attribute, int bit, bool is_last, Cursors *cursors, int count)
{
	const char **found = attribute->found;
	uintptr_t present = (uintptr_t) 1 << bit;
	uintptr_t mask = attribute->alignment_mask;
	bool is_varlena = attribute->length == -1;

#pragma GCC unroll 2
	for (int i = 0; i < count; i++)
	{
		const char *value = (const char *) cursors->next[i];

		if (unlikely(!(cursors->present[i] & present)))
			value = NULL;
		else if (!is_last && likely(is_varlena && gpf_is_short_varlena(value)))
			cursors->next[i] += VARSIZE_SHORT(value);
		else
		{
			/* Padding is zeros, and a length word that needs no alignment is not. */
			value += VARATT_NOT_PAD_BYTE(value) ? 0 : -(uintptr_t) value & mask;
			if (!is_last)
				cursors->next[i] =
					(uintptr_t) value + (is_varlena ? VARSIZE_ANY(value) : strlen(value) + 1);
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

GPF_ALSO_FOR_AVX2 void
gpf_deform(GpfDeformer *deformer, const HeapTupleHeader *tuples, int count)
{
	Cursors cursors;

	Assert(count > 0 && count <= GPF_MOST_AT_ONCE);
	for (int i = count; i % LANES != 0; i++)
		cursors.next[i] = cursors.present[i] = 0;
	for (int i = 0; i < count; i++)
	{
		cursors.present[i] = present_bits(deformer, tuples[i], 0);

		/* Addresses can be aligned in place of offsets. */
		cursors.next[i] = (uintptr_t) tuples[i] + tuples[i]->t_hoff;
		Assert(cursors.next[i] % MAXIMUM_ALIGNOF == 0);
	}
	for (int number = 0; number < deformer->n_attributes; number++)
	{
		const Attribute *attribute = &deformer->attributes[number];

		for (int i = 0; unlikely(number % WORD_BITS == 0 && number > 0) && i < count; i++)
			cursors.present[i] = present_bits(deformer, tuples[i], number);
		if (attribute->length > 0)
			pass_fixed_width(attribute, number % WORD_BITS, &cursors, count);
		else if (number < deformer->n_attributes - 1)
			pass_variable_width(attribute, number % WORD_BITS, false, &cursors, count);
		else
			pass_variable_width(attribute, number % WORD_BITS, true, &cursors, count);
	}
	if (deformer->has_missing)
		fill_in_missing(deformer, tuples, count);
}
