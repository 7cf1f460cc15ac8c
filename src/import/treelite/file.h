/*
 * The layout of a Treelite v4 checkpoint. Its arrays are left where they lie in the file.
 */
#ifndef GPF_FILE_H
#define GPF_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GPF_TREELITE_VERSION 4

/* What is still to be read. */
typedef struct GpfTreeliteFile
{
	const uint8_t *next;
	size_t left;
} GpfTreeliteFile;

/* The items are little-endian, and not aligned. */
typedef struct GpfTreeliteArray
{
	const uint8_t *items;
	size_t count;
	size_t size;
} GpfTreeliteArray;

typedef struct GpfTreeliteHeader
{
	int32_t minor_version;
	size_t real_size; /* of a threshold or a leaf */
	int64_t n_trees;
	int32_t n_features;
	uint8_t task;
	bool is_averaged;
	GpfTreeliteArray n_classes; /* for each target */
	GpfTreeliteArray targets;	/* for each tree; -1 is all of them */
	GpfTreeliteArray classes;
	GpfTreeliteArray postprocessor;
	double sigmoid_alpha;
	double ratio_c;
	GpfTreeliteArray base_scores;
} GpfTreeliteHeader;

/* Each node's share of one list. */
typedef struct GpfTreeliteRanges
{
	GpfTreeliteArray list;
	GpfTreeliteArray begin;
	GpfTreeliteArray end;
} GpfTreeliteRanges;

/* Both arrays are empty if no node has it. */
typedef struct GpfTreeliteStatistic
{
	GpfTreeliteArray values;
	GpfTreeliteArray present;
} GpfTreeliteStatistic;

/* Each array has an item for each node. */
typedef struct GpfTreeliteTree
{
	int32_t n_nodes;
	GpfTreeliteArray types;
	GpfTreeliteArray left;
	GpfTreeliteArray right;
	GpfTreeliteArray features;
	GpfTreeliteArray default_left;
	GpfTreeliteArray leaf_values;
	GpfTreeliteArray thresholds;
	GpfTreeliteArray operators;
	GpfTreeliteArray members_go_right;
	GpfTreeliteRanges vectors;
	GpfTreeliteRanges categories;
	GpfTreeliteStatistic counts;
	GpfTreeliteStatistic hessians;
	GpfTreeliteStatistic gains;
} GpfTreeliteTree;

/* Both check every length, and may call gpf_fail(). */
GpfTreeliteHeader gpf_treelite_header(GpfTreeliteFile *file);
GpfTreeliteTree gpf_treelite_tree(GpfTreeliteFile *file, const GpfTreeliteHeader *header);

/* A node's part of the list; empty if the tree has no such lists. */
GpfTreeliteArray gpf_treelite_range(const GpfTreeliteRanges *ranges, size_t node);

/* An item of an array of signed integers. */
static inline int64_t
gpf_treelite_int(const GpfTreeliteArray *array, size_t index)
{
	const uint8_t *item = array->items + index * array->size;
	int32_t narrow;
	int64_t wide;

	if (array->size == 1)
		return *item < 128 ? *item : *item - 256;
	if (array->size == sizeof(narrow))
	{
		memcpy(&narrow, item, sizeof(narrow));
		return narrow;
	}
	memcpy(&wide, item, sizeof(wide));
	return wide;
}

static inline double
gpf_treelite_real(const GpfTreeliteArray *array, size_t index)
{
	const uint8_t *item = array->items + index * array->size;
	float narrow;
	double wide;

	if (array->size == sizeof(narrow))
	{
		memcpy(&narrow, item, sizeof(narrow));
		return narrow;
	}
	memcpy(&wide, item, sizeof(wide));
	return wide;
}

#endif
