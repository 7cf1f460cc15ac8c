/*
 * A page decoder: all that it takes to turn a table's heap tuples into one model's rows, without
 * the server. It is one block of memory with no pointers, so that it can go to a GPU or to another
 * process with each batch. tuple.h runs it.
 */
#ifndef GPF_PAGE_DECODER_H
#define GPF_PAGE_DECODER_H

#include "decode/categories.h"
#include "model/inputs.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How an attribute, or an element of an array, is laid out. */
typedef struct GpfWidth
{
	int16_t length; /* -1 if it starts with a length word */
	uint8_t alignment_mask;
	bool has_default; /* Tuples that were written before it was added have a value for it. */
} GpfWidth;

typedef enum GpfPageForm
{
	GPF_PAGE_ATTRIBUTES, /* each feature is one */
	GPF_PAGE_ARRAY,		 /* one attribute holds them all, in order */
	GPF_PAGE_VECTOR
} GpfPageForm;

/* Where one feature is, and what it is. */
typedef struct GpfPageField
{
	uint32_t attribute; /* from 0 */
	GpfTypeKind kind;
	uint32_t type;	 /* its OID */
	bool to_float32; /* as for gpf_load_number() */
	bool takes_names;
} GpfPageField;

/* What a page decoder is made from. */
typedef struct GpfPageSource
{
	const GpfInputs *inputs;
	GpfRowType row_type;
	GpfPageForm form;
	GpfWidth element;					/* of an array or a vector */
	const GpfWidth *attributes;			/* at least up to the last that holds a feature */
	const GpfPageField *fields;			/* for each feature */
	const GpfCategoryCache *categories; /* for each feature: those that are known so far */
} GpfPageSource;

/* A lookup or some bins (model/derived.h). Fields that end in _at are offsets in the decoder. */
typedef struct GpfPageDerived
{
	uint32_t column;
	bool is_lookup;
	uint32_t count;
	uint32_t numbers_at; /* a lookup's values, or the edges of bins */
	uint32_t next_at;	 /* another of the same feature, or 0 */
} GpfPageDerived;

typedef struct GpfPageStep
{
	GpfPageField field;
	uint32_t feature;
	uint32_t categories_at;
	uint32_t category_mask;
	uint32_t derived_at; /* 0 if there is none */

	/* As in GpfFeature. Limits that it lacks are infinite, and a gap that it lacks is NaN. */
	bool is_hashed;
	bool refuses_missing;
	double minimum;
	double maximum;
	GpfGap gap;
} GpfPageStep;

/* The start of the block. */
typedef struct GpfPageDecoder
{
	uint32_t bytes; /* of the whole; a multiple of 8 */
	GpfRowType row_type;
	uint32_t row_bytes;
	GpfPageForm form;
	GpfWidth element;
	bool rounds;		  /* to float32 */
	double missing_value; /* likewise rounded */
	uint32_t n_steps;
	uint32_t steps_at; /* one for each feature, in the order that a tuple holds them */
	uint32_t attributes_at;
} GpfPageDecoder;

/* False for a model with CatBoost's category statistics. */
bool gpf_can_decode_pages(const GpfInputs *inputs);

/* Returns the decoder's size, and writes it to zeroed memory unless `decoder` is NULL. */
size_t gpf_write_page_decoder(const GpfPageSource *source, GpfPageDecoder *decoder);

#ifdef __cplusplus
}
#endif

#endif
