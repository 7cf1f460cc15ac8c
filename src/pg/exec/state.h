/*
 * The batch node while it runs. README.md follows a query through it.
 */
#ifndef GPF_STATE_H
#define GPF_STATE_H

#include "access/parallel.h"

#include "pg/exec/budget.h"
#include "pg/exec/carried_tuple.h"
#include "pg/exec/cutoff.h"
#include "pg/exec/idle.h"
#include "pg/exec/node.h"
#include "pg/exec/page_sender.h"
#include "pg/exec/results.h"
#include "pg/exec/scorer.h"

#define GPF_NOT_ESTIMATED (-1)

typedef struct GpfNodeState
{
	CustomScanState custom;
	GpfNodeSettings settings;
	List *calls;			  /* which refer to the node's columns by OUTER_VAR */
	GpfCarriedTuple *carried; /* NULL unless the settings say so */
	bool can_scroll;
	bool tracks_row;

	/* Set when the node is first used. A partition that is pruned never pays for them. */
	bool is_prepared;
	GpfQuery *query;		  /* NULL in a recheck, which never reads ahead */
	LimitState *limit;		  /* the one in the settings, if it runs in this process */
	LimitState *output_limit; /* likewise */
	List *hash_joins;		  /* likewise; NULL for one that does not */
	GpfBufferLayout layout;
	double search_ns; /* see search.h; GPF_NOT_ESTIMATED until it matters */

	/* Set when it first reads ahead. */
	GpfScorer *scorer;
	GpfCutoffs *cutoffs;   /* NULL if there are none */
	bool finishes_all;	   /* gpf_finishes_all() */
	bool gives_only_score; /* one float8, with no other column, filter or projection */

	/* All that is charged to the budget. It is freed at the end of the rows, unless rescanned. */
	MemoryContext context; /* NULL while there is none */
	GpfAccount account;
	GpfFeed *feed;
	GpfPageSender *sender; /* NULL unless pages can be sent */
	bool has_considered_pages;
	GpfRowBuffer buffers[GPF_BUFFERS]; /* a ring, the oldest of which is being returned */
	int oldest;
	int n_buffers;

	bool was_rescanned;
	bool has_features_set; /* in the scan slot */

	/* Since the last rescan. */
	bool is_started;
	bool is_backward;
	bool is_exhausted;

	/*
	 * No more is read until the buffered rows are gone. One may raise an error, which must come
	 * before the child's, or else the search for more has been broken off.
	 */
	bool is_held_up;
	double scan_began_ns; /* gpf_single_calls_ns at the time */
	double saved_ns;	  /* by its batches */
	uint64 rows_read;
	uint64 rows_returned; /* kept up only by a node with quals */
	uint64 most_rows;	  /* that the Limit can ask for */
	uint32 buffer_rows;	  /* how many the next buffer should get */

	/* Passing rows straight through, to single calls. */
	uint32 rows_to_pass; /* before the node considers reading ahead again */
	GpfIdleState idle;

	GpfQueueStats stats;		   /* of this process, and not yet shared */
	struct GpfSharedStats *shared; /* in a parallel query */
} GpfNodeState;

/* resources.c */

void gpf_prepare_node(GpfNodeState *state);

/* Binds the calls and makes the feed and the buffers. Returns false if the budget has no room. */
bool gpf_acquire_resources(GpfNodeState *state);
void gpf_release_resources(GpfNodeState *state);

/* For a node with resources, whose scan has turned out to be long: makes the sender if it can. */
void gpf_prepare_pages(GpfNodeState *state);

/* The most memory that the node's next buffer may take. */
size_t gpf_buffer_share(GpfNodeState *state);

/* Brings the node's account up to date. */
void gpf_charge_memory(GpfNodeState *state);

bool gpf_reads_pages(const GpfNodeState *state);

/* read_ahead.c */

/*
 * Drops the oldest buffer, reads ahead, and returns the next with its scores. If it returns NULL,
 * either the rows are at an end or it has set rows_to_pass.
 */
GpfRowBuffer *gpf_next_buffer(GpfNodeState *state);

/* Where the child, which scans a table, found its last row. */
ItemPointerData gpf_scan_position(PlanState *child);

/* For a cursor that can scroll: turns around if the executor has. */
void gpf_follow_direction(GpfNodeState *state);

/* Drops every buffered row, for a rescan. */
void gpf_restart_reading(GpfNodeState *state);

/* stats.c */

/* Moves this process's statistics to where the leader will find them. */
void gpf_share_stats(GpfNodeState *state);

Size gpf_estimate_dsm(CustomScanState *node, ParallelContext *parallel);
void gpf_initialize_dsm(CustomScanState *node, ParallelContext *parallel, void *memory);
void gpf_initialize_worker(CustomScanState *node, shm_toc *toc, void *memory);
void gpf_shutdown(CustomScanState *node);
void gpf_explain_node(CustomScanState *node, List *ancestors, struct ExplainState *explain);

#endif
