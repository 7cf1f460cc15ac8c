/*
 * Finds the arrays of a Treelite v4 checkpoint: a header and then trees, with nothing to mark
 * where one ends and the next begins.
 */
#include "import/treelite/file.h"

#include "import/reader.h"

#define TYPE_FLOAT32 2
#define TYPE_FLOAT64 3

static GpfTreeliteArray
take(GpfTreeliteFile *file, uint64_t count, size_t size)
{
	GpfTreeliteArray array = {file->next, count, size};

	if (size > 0 && count > file->left / size)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_TRUNCATED, "the Treelite checkpoint is truncated");
	file->next += count * size;
	file->left -= count * size;
	return array;
}

static int64_t
take_int(GpfTreeliteFile *file, size_t size)
{
	GpfTreeliteArray one = take(file, 1, size);

	return gpf_treelite_int(&one, 0);
}

static double
take_float(GpfTreeliteFile *file)
{
	GpfTreeliteArray one = take(file, 1, sizeof(float));

	return gpf_treelite_real(&one, 0);
}

static GpfTreeliteArray
take_array(GpfTreeliteFile *file, size_t size)
{
	return take(file, (uint64_t) take_int(file, 8), size);
}

static void
check_length(const GpfTreeliteArray *array, int64_t count)
{
	if (count < 0 || array->count != (size_t) count)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "an array in the Treelite checkpoint has %zu items instead of %lld", array->count,
				 (long long) count);
}

static GpfTreeliteArray
take_exactly(GpfTreeliteFile *file, int64_t count, size_t size)
{
	GpfTreeliteArray array = take_array(file, size);

	check_length(&array, count);
	return array;
}

/* An array with an item for each node, or none. */
static GpfTreeliteArray
take_optional(GpfTreeliteFile *file, int64_t count, size_t size)
{
	GpfTreeliteArray array = take_array(file, size);

	if (array.count > 0)
		check_length(&array, count);
	return array;
}

/* Treelite promises that a reader of the same major version may skip these. */
static void
skip_extensions(GpfTreeliteFile *file)
{
	for (int64_t count = take_int(file, 4); count > 0; count--)
	{
		take_array(file, 1);
		take_array(file, (size_t) take_int(file, 8));
	}
}

static size_t
take_real_size(GpfTreeliteFile *file)
{
	int64_t threshold_type = take_int(file, 1);
	int64_t leaf_type = take_int(file, 1);

	if (threshold_type != leaf_type || (leaf_type != TYPE_FLOAT32 && leaf_type != TYPE_FLOAT64))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "the Treelite checkpoint's thresholds and leaves are of types %d and %d",
				 (int) threshold_type, (int) leaf_type);
	return leaf_type == TYPE_FLOAT32 ? sizeof(float) : sizeof(double);
}

GpfTreeliteHeader
gpf_treelite_header(GpfTreeliteFile *file)
{
	GpfTreeliteHeader header;
	int major_version = (int) take_int(file, 4);

	if (major_version != GPF_TREELITE_VERSION)
		gpf_fail(GPF_UNSUPPORTED, "Import the model with Treelite 4, and call serialize() there.",
				 "Treelite checkpoints of version %d are not supported", major_version);
	header.minor_version = (int32_t) take_int(file, 4);
	take_int(file, 4); /* the patch version */
	header.real_size = take_real_size(file);
	header.n_trees = take_int(file, 8);
	header.n_features = (int32_t) take_int(file, 4);
	header.task = (uint8_t) take_int(file, 1);
	header.is_averaged = take_int(file, 1) != 0;
	header.n_classes = take_exactly(file, take_int(file, 4), 4);
	take_exactly(file, 2, 4); /* the shape of a leaf, which each tree's target and class imply */
	header.targets = take_exactly(file, header.n_trees, 4);
	header.classes = take_exactly(file, header.n_trees, 4);
	header.postprocessor = take_array(file, 1);
	header.sigmoid_alpha = take_float(file);
	header.ratio_c = take_float(file);
	header.base_scores = take_array(file, sizeof(double));
	take_array(file, 1); /* the attributes */
	skip_extensions(file);
	return header;
}

static GpfTreeliteRanges
take_ranges(GpfTreeliteFile *file, int64_t n_nodes, size_t size)
{
	GpfTreeliteRanges ranges;

	ranges.list = take_array(file, size);
	ranges.begin = take_optional(file, n_nodes, 8);
	ranges.end = take_exactly(file, (int64_t) ranges.begin.count, 8);
	return ranges;
}

static GpfTreeliteStatistic
take_statistic(GpfTreeliteFile *file, int64_t n_nodes)
{
	GpfTreeliteStatistic statistic;

	statistic.values = take_optional(file, n_nodes, 8);
	statistic.present = take_exactly(file, (int64_t) statistic.values.count, 1);
	return statistic;
}

GpfTreeliteTree
gpf_treelite_tree(GpfTreeliteFile *file, const GpfTreeliteHeader *header)
{
	GpfTreeliteTree tree;
	int64_t n = tree.n_nodes = (int32_t) take_int(file, 4);

	take_int(file, 1); /* whether any split is categorical */
	tree.types = take_exactly(file, n, 1);
	tree.left = take_exactly(file, n, 4);
	tree.right = take_exactly(file, n, 4);
	tree.features = take_exactly(file, n, 4);
	tree.default_left = take_exactly(file, n, 1);
	tree.leaf_values = take_exactly(file, n, header->real_size);
	tree.thresholds = take_exactly(file, n, header->real_size);
	tree.operators = take_exactly(file, n, 1);
	tree.members_go_right = take_exactly(file, n, 1);
	tree.vectors = take_ranges(file, n, header->real_size);
	tree.categories = take_ranges(file, n, 4);
	tree.counts = take_statistic(file, n);
	tree.hessians = take_statistic(file, n);
	tree.gains = take_statistic(file, n);
	skip_extensions(file); /* the tree's */
	skip_extensions(file); /* its nodes' */
	return tree;
}

GpfTreeliteArray
gpf_treelite_range(const GpfTreeliteRanges *ranges, size_t node)
{
	const GpfTreeliteArray *list = &ranges->list;
	uint64_t begin = ranges->begin.count > 0 ? gpf_treelite_int(&ranges->begin, node) : 0;
	uint64_t end = ranges->end.count > 0 ? gpf_treelite_int(&ranges->end, node) : 0;

	if (begin > end || end > list->count)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "node %zu of a Treelite tree refers past the end of a list", node);
	return (GpfTreeliteArray){list->items + begin * list->size, end - begin, list->size};
}
