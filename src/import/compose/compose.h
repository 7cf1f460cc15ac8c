/*
 * Composes one forest from members, each trained on prepared features, so that it takes the raw
 * ones. Every split is tried on the values that the preparation can give, and becomes a threshold
 * on the raw feature, a set of its categories, or a set of bin numbers on a derived column. The
 * trees keep their shapes and covers, and the engines see an ordinary forest.
 *
 * A reader builds each member as a forest of its own, calls gpf_compose_begin(), describes the raw
 * features in the head and each member's inputs, and calls gpf_compose_trees(). Both may jump, and
 * the members remain the reader's to free.
 */
#ifndef GPF_COMPOSE_H
#define GPF_COMPOSE_H

#include "forest/builder.h"
#include "model/derived.h"

typedef enum GpfPreparation
{
	GPF_CONSTANT,  /* always if_missing */
	GPF_UNCHANGED, /* the raw number, or the category of the same name */
	GPF_MAPPED	   /* values[i] for interval i of the raw number, or of the raw category's code */
} GpfPreparation;

/*
 * Where one of a member's features comes from. Values are as gpf_encode_row() takes them: numbers,
 * the member's own codes, or hashes, with NaN for missing. The code of "any other category" is the
 * raw feature's n_categories.
 */
typedef struct GpfMemberInput
{
	GpfPreparation preparation;
	GpfIntervals raw; /* the raw feature; edges only for GPF_MAPPED */
	const double *values;
	double if_missing;
	bool rounds_first; /* mapped: rounding the raw number to float32 would not change its value */
} GpfMemberInput;

typedef struct GpfMember
{
	const GpfForest *forest;
	const GpfMemberInput *inputs; /* one for each of the forest's features */
} GpfMember;

/*
 * Takes the place of gpf_builder_begin(), and reads only the members' forests. Without steps there
 * is one member, whose outputs the head gets. With them, the head's steps have their members, and
 * the caller fills in the rest, and the task.
 */
GpfHead *gpf_compose_begin(GpfBuilder *builder, int64_t n_features, const GpfMember *members,
						   uint32_t n_members, bool has_steps);

/* Settles the precision of the raw features, adds the derived columns, and then the trees. */
void gpf_compose_trees(GpfBuilder *builder, const GpfMember *members, uint32_t n_members);

#endif
