/*
 * The batch node while it runs.
 */
#ifndef GPF_STATE_H
#define GPF_STATE_H

#include "access/parallel.h"

#include "pg/exec/chunk.h"
#include "pg/exec/feed.h"
#include "pg/exec/node.h"

/* One being returned, one being scored, and one to spare, so that the scan need never wait. */
#define GPF_CHUNKS 3

typedef struct GpfNodeState
{
	CustomScanState custom;
	GpfNodeSettings settings;
	MemoryContext context; /* holds the models and the queues */
	List *calls;
	GpfFeed *feed;
	GpfScorer *scorer;
	GpfChunkLayout layout;
	bool can_scroll;
	bool is_bound;
	bool settles_all;
	bool is_one_score;	 /* and nothing else is returned, or done to a row */
	List *hash_joins;	 /* those in the settings; NULL for one that cannot be seen from here */
	bool has_spares_set; /* in the scan slot */

	/* A ring of chunks, the oldest of which is being returned. */
	GpfChunk chunks[GPF_CHUNKS];
	int oldest;
	int n_chunks;

	/* Since the last rescan. */
	bool is_started;
	bool is_backward;
	bool is_exhausted;
	bool is_held_up; /* by a row that may raise an error */
	uint64 rows_read;
	uint64 most_rows; /* that a Limit can ask for */
	uint32 chunk_rows;

	GpfQueueStats stats;		   /* of this process, and not yet shared */
	struct GpfSharedStats *shared; /* in a parallel query */
} GpfNodeState;

/* pipeline.c */

/* Drops the oldest chunk, reads ahead, and returns the next with its scores, or NULL at the end. */
GpfChunk *gpf_next_chunk(GpfNodeState *state);

/* For a cursor that can scroll: turns around if the executor has. */
void gpf_follow_direction(GpfNodeState *state);

/* Drops every chunk, for a rescan. */
void gpf_restart_pipeline(GpfNodeState *state);

/* stats.c */

/* Moves this process's statistics to where the leader will find them. */
void gpf_share_stats(GpfNodeState *state);

Size gpf_estimate_dsm(CustomScanState *node, ParallelContext *parallel);
void gpf_initialize_dsm(CustomScanState *node, ParallelContext *parallel, void *memory);
void gpf_initialize_worker(CustomScanState *node, shm_toc *toc, void *memory);
void gpf_shutdown(CustomScanState *node);
void gpf_explain_node(CustomScanState *node, List *ancestors, struct ExplainState *explain);

#endif
