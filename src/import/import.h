/*
 * Reads a model file of any supported format into a Forest.
 */
#ifndef GPF_IMPORT_H
#define GPF_IMPORT_H

#include "forest/forest.h"

/* An option with two values, which may be left to the file. */
typedef enum GpfChoice
{
	GPF_UNSET,
	GPF_NO,
	GPF_YES
} GpfChoice;

/* The options of gpuforest_load(). Zero is the default for each. Text is UTF-8. */
typedef struct GpfImportOptions
{
	const char **feature_names;
	uint32_t n_feature_names;
	const char **class_labels;
	uint32_t n_class_labels;
	bool has_missing_value;
	double missing_value;
	GpfChoice best_trees_only;
	GpfChoice float32_input;
	GpfChoice majority_vote;
	GpfChoice unknown_is_missing;
	GpfArrayCategories array_categories;
} GpfImportOptions;

/* Above what a bytea can hold. It keeps every length in a file within 32 bits. */
#define GPF_MAX_FILE_BYTES ((size_t) 2 << 30)

/* Room for a run of GPF_MAX_NOTICES_ALIKE, one for each feature say, and for every other kind. */
#define GPF_MAX_NOTICES 16
#define GPF_MAX_NOTICES_ALIKE 8

/* What the user should know about a model that did load. The codes are unused. */
typedef struct GpfNotices
{
	int count;
	GpfError items[GPF_MAX_NOTICES];
} GpfNotices;

/* Tells the format from the content. The bytes need no terminator, and are not kept. */
GpfForest *gpf_import(const void *bytes, size_t size, const GpfImportOptions *options,
					  GpfNotices *notices, GpfError *error);

#endif
