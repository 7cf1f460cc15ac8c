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

/* How many of a node's rows will be asked for. */
typedef enum GpfAppetite
{
	GPF_READS_ALL,
	GPF_AS_FETCHED,		/* at least as many as the client fetches */
	GPF_ALL_IF_FETCHED, /* all, if the client fetches the whole result */
	GPF_MAY_STOP
} GpfAppetite;

typedef struct GpfNodeSettings
{
	int n_columns;	 /* the child's */
	Bitmapset *held; /* those that must be passed on for every row, numbered from 1 */
	GpfAppetite appetite;
	int limit_id;		 /* the plan_node_id of a Limit that bounds the rows asked for */
	List *hash_join_ids; /* the appetite holds only once these joins have their hash tables */
	bool child_can_fail; /* so it must not be asked for a row that might not be wanted */
	bool catches;		 /* evaluating the calls' arguments can fail */
	bool tracks_row;	 /* for WHERE CURRENT OF */
	double rows;		 /* expected of this node in one process */
	double query_rows;	 /* and of all its twins, in all processes */
} GpfNodeSettings;

extern const CustomScanMethods gpf_node_methods;

/* To and from custom_private, which must survive being sent to parallel workers. */
List *gpf_pack_settings(const GpfNodeSettings *settings);
GpfNodeSettings gpf_unpack_settings(const List *lists);

/* The numbers of the columns that an expression uses. */
Bitmapset *gpf_columns_in(Node *expression);

#endif
