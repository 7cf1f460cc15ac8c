/*
 * The batch node, as a plan describes it.
 *
 * It is a CustomScan with one child. Its scan tuple is the child's columns followed by one result
 * for each scoring call, and custom_scan_tlist spells those calls out.
 */
#ifndef GPF_NODE_H
#define GPF_NODE_H

#include "nodes/extensible.h"

#define GPF_NO_LIMIT (-1)
#define GPF_NO_SORT (-1)

/* How many of its rows a node will be asked for. */
typedef enum GpfReadExtent
{
	GPF_READS_ALL,
	GPF_READS_AS_FETCHED,	  /* at least one for each row that the client fetches */
	GPF_READS_ALL_IF_FETCHED, /* all, provided that the client fetches the whole result */
	GPF_MAY_STOP			  /* the nodes above may stop after any row */
} GpfReadExtent;

typedef struct GpfNodeSettings
{
	/* How many columns come before the results. Unless it carries_tuples, they are the child's. */
	int n_columns;

	/* Some of them are attributes of a tuple in the child's rows: see carried_tuple.h. */
	bool carries_tuples;

	/* The child's columns, numbered from 1, that are used other than as the calls' arguments. */
	Bitmapset *used_above;

	GpfReadExtent extent;

	/* The plan_node_id of a Limit above whose count bounds the rows asked for, or GPF_NO_LIMIT. */
	int limit_id;

	/* Those two are about the child's rows. These say the same of the rows that pass the quals. */
	GpfReadExtent output_extent;
	int output_limit_id;

	/* The plan_node_id of a Sort that gets each of the node's rows as it is, or GPF_NO_SORT. */
	int sort_id;

	/*
	 * Hash joins above that stop reading if their hash table proves empty. Until each has built
	 * its table, the extent is GPF_MAY_STOP.
	 */
	List *hash_join_ids;

	/* Reading the child could be noticed, so only rows that are sure to be wanted may be read. */
	bool child_can_fail;

	/* WHERE CURRENT OF may ask this node which row of the child's table it is on. */
	bool tracks_row;

	/* The rows expected of this node in one process. */
	double rows;

	/* The rows expected over all parallel workers and all partitions of the same scan. */
	double query_rows;
} GpfNodeSettings;

extern const CustomScanMethods gpf_node_methods;

/* To and from custom_private, which must survive being sent to parallel workers. */
List *gpf_pack_settings(const GpfNodeSettings *settings);
GpfNodeSettings gpf_unpack_settings(const List *lists);

/* The numbers of the columns that an expression uses. */
Bitmapset *gpf_columns_in(Node *expression);

/* A copy of the expression, in which every Var has this varno. */
Node *gpf_with_varno(Node *expression, int varno);

#endif
