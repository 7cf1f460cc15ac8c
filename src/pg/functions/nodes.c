/*
 * gpuforest_nodes(): the trees as rows, made one at a time.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"

#include "model/derived.h"
#include "pg/catalog/cache.h"
#include "pg/report.h"

PG_FUNCTION_INFO_V1(gpuforest_nodes);

/* As in sql/inspect.sql. */
typedef enum Column
{
	TREE,
	NODE,
	IS_LEAF,
	DEPTH,
	FEATURE,
	POSITION,
	THRESHOLD,
	CATEGORIES,
	MISSING_LEFT,
	ZERO_IS_MISSING,
	LEFT_CHILD,
	LEFT_IS_LEAF,
	RIGHT_CHILD,
	RIGHT_IS_LEAF,
	OUTPUT,
	VALUE,
	INTERCEPT,
	TERM_POSITIONS,
	COEFFICIENTS,
	COVER,
	GAIN,
	N_COLUMNS
} Column;

typedef struct Row
{
	Datum values[N_COLUMNS];
	bool nulls[N_COLUMNS];
} Row;

/* Nodes are in breadth-first order, so a level ends where its parents' children do. */
typedef struct Cursor
{
	const GpfForest *forest;
	uint32 tree;
	uint32 node; /* from the tree's root */
	uint32 depth;
	uint32 level_last;
	uint32 children_last;
} Cursor;

static void
set(Row *row, Column column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

static ArrayBuildState *
new_array(Oid type)
{
	return initArrayResult(type, CurrentMemoryContext, false);
}

static void
append(ArrayBuildState *array, Datum element)
{
	accumArrayResult(array, element, false, array->element_type, CurrentMemoryContext);
}

static Datum
finish(ArrayBuildState *array)
{
	return makeArrayResult(array, CurrentMemoryContext);
}

/* NULL unless the column is one of those. */
static const GpfLookup *
column_lookup(const GpfHead *head, uint32 column)
{
	if (column < head->inputs.n_features ||
		column - head->inputs.n_features >= head->inputs.derived->n_lookups)
		return NULL;
	return &head->inputs.derived->lookups[column - head->inputs.n_features];
}

/* Such as "ctr(country, device)". A feature without a name is shown by its position. */
static char *
statistic_name(const GpfHead *head, uint32 column)
{
	const uint32 *sources;
	uint32 n_sources = gpf_column_sources(&head->inputs, column, &sources);
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, "ctr(");
	for (uint32 i = 0; i < n_sources; i++)
	{
		const char *name = head->inputs.features[sources[i]].name;

		appendStringInfo(&text, "%s%s", i > 0 ? ", " : "",
						 name ? gpf_message_text(name) : psprintf("%u", sources[i] + 1));
	}
	appendStringInfoChar(&text, ')');
	return text.data;
}

/* The category's name if `feature` has one for it, or else the number that the split tests for. */
static const char *
category_text(const GpfFeature *feature, const GpfLookup *lookup, uint32 code)
{
	double value = lookup && code < lookup->n_values ? lookup->values[code] : code;

	if (feature && feature->kind == GPF_NAMED && value >= 0 && value < feature->n_categories)
		return gpf_message_text(feature->categories[(uint32) value]);
	if (feature && (feature->rules & GPF_OTHER_CODE) && value == feature->n_categories)
		return "(other)";
	return float8out_internal(value);
}

static bool
is_member(const uint32 *set, uint64 code)
{
	return code < (uint64) set[0] * 32 && (set[1 + code / 32] >> (code % 32) & 1);
}

/* Such as "(0.5,2]": the raw numbers in each stretch of bins that goes left. */
static Datum
left_intervals(const uint32 *members, const GpfIntervals *bins)
{
	ArrayBuildState *intervals = new_array(TEXTOID);

	for (uint32 first = 0, last = 0; last <= bins->n_edges; last++)
	{
		if (!is_member(members, last))
			first = last + 1;
		else if (last == bins->n_edges || !is_member(members, last + 1))
			append(intervals,
				   CStringGetTextDatum(psprintf(
					   "(%s,%s%c", first > 0 ? float8out_internal(bins->edges[first - 1]) : "",
					   last < bins->n_edges ? float8out_internal(bins->edges[last]) : "",
					   last < bins->n_edges ? ']' : ')')));
	}
	return finish(intervals);
}

static Datum
left_categories(const uint32 *members, const GpfFeature *feature, const GpfLookup *lookup)
{
	ArrayBuildState *categories = new_array(TEXTOID);

	for (uint64 code = 0; code < (uint64) members[0] * 32; code++)
		if (is_member(members, code))
			append(categories, CStringGetTextDatum(category_text(feature, lookup, code)));
	return finish(categories);
}

/* Whether a threshold alone fails to say where a gap's numbers go. */
static bool
is_gap_apart(const GpfNode *node, const GpfGap *gap)
{
	return node->test & GPF_MISSING_LEFT ? gap->most > node->threshold
										 : gap->least <= node->threshold;
}

/* The raw numbers that go left at a threshold on a feature that has a gap. */
static Datum
left_of_gap_split(const GpfForest *forest, const GpfNode *node, const GpfGap *gap)
{
	double below = nextafter(gap->least, -INFINITY);
	double cuts[] = {Min(node->threshold, below), below, gap->most,
					 Max(node->threshold, gap->most)};
	double edges[lengthof(cuts)];
	GpfIntervals bins = {.edges = edges};
	uint32 members[] = {1, 0};

	for (size_t i = 0; i < lengthof(cuts); i++)
		if (isfinite(cuts[i]) && (i == 0 || cuts[i] > cuts[i - 1]))
			edges[bins.n_edges++] = cuts[i];
	for (uint32 i = 0; i <= bins.n_edges; i++)
	{
		double x = i < bins.n_edges ? edges[i] : INFINITY;

		members[1] |= gpf_goes_left(forest, node, x >= gap->least && x <= gap->most ? NAN : x) << i;
	}
	return left_intervals(members, &bins);
}

static void
describe_test(Row *row, const GpfForest *forest, const GpfNode *node)
{
	const GpfHead *head = &forest->head;
	const GpfLookup *lookup = column_lookup(head, gpf_node_column(node));
	const GpfIntervals *bins = gpf_column_bins(&head->inputs, gpf_node_column(node));
	uint32 column = lookup ? lookup->feature : gpf_node_column(node);
	const GpfFeature *feature = NULL;

	if (bins)
		column = bins->feature;
	if (column < head->inputs.n_features)
	{
		feature = &head->inputs.features[column];
		set(row, POSITION, Int32GetDatum(column + 1));
		if (feature->name != NULL)
			set(row, FEATURE, CStringGetTextDatum(gpf_message_text(feature->name)));
	}
	else
		set(row, FEATURE, CStringGetTextDatum(statistic_name(head, column)));

	const GpfGap *gap = feature && (feature->rules & GPF_HAS_GAP) ? &feature->gap : NULL;

	if ((node->test & GPF_CATEGORICAL) && bins)
		set(row, CATEGORIES, left_intervals(forest->category_words + node->set, bins));
	else if (node->test & GPF_CATEGORICAL)
		set(row, CATEGORIES, left_categories(forest->category_words + node->set, feature, lookup));
	else if (gap && is_gap_apart(node, gap))
		set(row, CATEGORIES, left_of_gap_split(forest, node, gap));
	else
		set(row, THRESHOLD, Float8GetDatum(node->threshold));
	set(row, MISSING_LEFT, BoolGetDatum(gpf_goes_left(forest, node, gap ? gap->fill : NAN)));
	set(row, ZERO_IS_MISSING, BoolGetDatum((node->test & GPF_ZERO_IS_MISSING) != 0));
}

static void
describe_children(Row *row, const GpfForest *forest, uint32 left)
{
	set(row, LEFT_CHILD, Int32GetDatum(forest->ids[left]));
	set(row, LEFT_IS_LEAF, BoolGetDatum(gpf_is_leaf(&forest->nodes[left])));
	set(row, RIGHT_CHILD, Int32GetDatum(forest->ids[left + 1]));
	set(row, RIGHT_IS_LEAF, BoolGetDatum(gpf_is_leaf(&forest->nodes[left + 1])));
}

static void
describe_terms(Row *row, const GpfForest *forest, const GpfLinearLeaf *leaf)
{
	const GpfLinearTerm *terms = forest->linear_terms + leaf->first_term;
	ArrayBuildState *positions = new_array(INT4OID);
	ArrayBuildState *coefficients = new_array(FLOAT8OID);

	for (uint32 i = 0; i < leaf->n_terms; i++)
	{
		append(positions, Int32GetDatum(terms[i].column + 1));
		append(coefficients, Float8GetDatum(terms[i].coefficient));
	}
	set(row, INTERCEPT, Float8GetDatum(leaf->constant));
	set(row, TERM_POSITIONS, finish(positions));
	set(row, COEFFICIENTS, finish(coefficients));
}

static void
describe_leaf(Row *row, const GpfForest *forest, const GpfNode *node)
{
	ArrayBuildState *values = new_array(FLOAT8OID);

	switch (forest->head.trees.leaf_kind)
	{
		case GPF_SCALAR_LEAVES:
			append(values, Float8GetDatum(node->value));
			break;
		case GPF_VECTOR_LEAVES:
			for (uint32 k = 0; k < forest->head.outputs.n_sums; k++)
				append(values, Float8GetDatum(forest->leaf_values[node->leaf + k]));
			break;
		case GPF_LINEAR_LEAVES:
			append(values, Float8GetDatum(forest->linear_leaves[node->leaf].fallback));
			describe_terms(row, forest, &forest->linear_leaves[node->leaf]);
			break;
	}
	set(row, VALUE, finish(values));
}

static void
describe(Row *row, const Cursor *at)
{
	const GpfForest *forest = at->forest;
	const GpfTree *tree = &forest->trees[at->tree];
	uint32 index = tree->root + at->node;
	const GpfNode *node = &forest->nodes[index];

	memset(row->nulls, true, sizeof(row->nulls));
	set(row, TREE, Int32GetDatum(at->tree));
	set(row, NODE, Int32GetDatum(forest->ids[index]));
	set(row, IS_LEAF, BoolGetDatum(gpf_is_leaf(node)));
	set(row, DEPTH, Int32GetDatum(at->depth));
	if (forest->head.trees.leaf_kind != GPF_VECTOR_LEAVES)
		set(row, OUTPUT, Int32GetDatum(tree->sum));
	if (forest->covers != NULL)
		set(row, COVER, Float8GetDatum(forest->covers[index]));

	if (gpf_is_leaf(node))
	{
		describe_leaf(row, forest, node);
		return;
	}
	describe_test(row, forest, node);
	describe_children(row, forest, tree->root + node->left);
	if (forest->gains != NULL)
		set(row, GAIN, Float8GetDatum(forest->gains[index]));
}

static void
advance(Cursor *at)
{
	const GpfTree *tree = &at->forest->trees[at->tree];
	const GpfNode *node = &at->forest->nodes[tree->root + at->node];

	if (!gpf_is_leaf(node))
		at->children_last = node->left + 1;
	if (at->node == at->level_last)
	{
		at->depth++;
		at->level_last = at->children_last;
	}
	if (++at->node == tree->n_nodes)
		*at = (Cursor){.forest = at->forest, .tree = at->tree + 1};
}

static void
start(FunctionCallInfo fcinfo)
{
	FuncCallContext *call = SRF_FIRSTCALL_INIT();
	MemoryContext previous = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	Cursor *cursor = palloc0(sizeof(Cursor));

	gpf_check_inspector();
	cursor->forest = gpf_model_forest(gpf_model_open(text_to_cstring(PG_GETARG_TEXT_PP(0)), false));
	get_call_result_type(fcinfo, NULL, &call->tuple_desc);
	BlessTupleDesc(call->tuple_desc);
	call->user_fctx = cursor;
	MemoryContextSwitchTo(previous);
}

Datum
gpuforest_nodes(PG_FUNCTION_ARGS)
{
	if (SRF_IS_FIRSTCALL())
		start(fcinfo);

	FuncCallContext *call = SRF_PERCALL_SETUP();
	Cursor *cursor = call->user_fctx;
	Row row = {0};

	if (cursor->tree == cursor->forest->head.trees.n_trees)
		SRF_RETURN_DONE(call);
	describe(&row, cursor);
	advance(cursor);
	SRF_RETURN_NEXT(call,
					HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, row.values, row.nulls)));
}
