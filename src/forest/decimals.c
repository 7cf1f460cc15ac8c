/*
 * Finds the thresholds that lie between a decimal and the float32 nearest to it.
 */
#include "forest/decimals.h"

#include <math.h>

#include "model/derived.h"

#define REAL_DIGITS 7

/* Room for the rounding of a midpoint, and too little for a threshold to fall into by chance. */
#define ON_THE_DECIMAL 1e-14

/* NaN for zero and the infinities. */
static double
nearest_decimal(double x)
{
	double places = REAL_DIGITS - 1 - floor(log10(fabs(x)));
	double scale = pow(10, fabs(places));

	return places >= 0 ? round(x * scale) / scale : round(x / scale) * scale;
}

bool
gpf_splits_decimal(double threshold)
{
	double decimal = nearest_decimal(threshold);

	return (decimal <= threshold) != ((float) decimal <= threshold);
}

static void
note_threshold(GpfFeature *feature, double threshold)
{
	if (feature->kind == GPF_NUMERIC && !(feature->rules & GPF_SPLITS_DECIMALS) &&
		fabs(threshold - nearest_decimal(threshold)) <= ON_THE_DECIMAL * fabs(threshold) &&
		gpf_splits_decimal(threshold))
		feature->rules |= GPF_SPLITS_DECIMALS;
}

void
gpf_note_decimal_splits(GpfForest *forest)
{
	GpfInputs *inputs = &forest->head.inputs;

	if (inputs->float32_input)
		return;
	for (uint32_t i = 0; i < forest->head.trees.n_nodes; i++)
	{
		const GpfNode *node = &forest->nodes[i];

		if (!gpf_is_leaf(node) && !(node->test & GPF_CATEGORICAL) &&
			gpf_node_column(node) < inputs->n_features)
			note_threshold(&inputs->features[gpf_node_column(node)], node->threshold);
	}
	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		GpfFeature *feature = &inputs->features[i];

		if (!(feature->rules & GPF_HAS_GAP))
			continue;
		note_threshold(feature, nextafter(feature->gap.least, -INFINITY));
		note_threshold(feature, feature->gap.most);
	}
	for (uint32_t i = 0; inputs->derived != NULL && i < inputs->derived->n_bins; i++)
	{
		const GpfIntervals *bins = &inputs->derived->bins[i];

		for (uint32_t k = 0; k < bins->n_edges; k++)
			note_threshold(&inputs->features[bins->feature], bins->edges[k]);
	}
}
