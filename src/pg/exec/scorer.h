/*
 * Turns the batch node's calls, row by row, into rows of batches.
 *
 * Calls on the same features share one input, which is evaluated once. Those whose models read it
 * alike share one stream, which is uploaded once; and within a stream, calls that need the same
 * work of the same model share one job.
 */
#ifndef GPF_SCORER_H
#define GPF_SCORER_H

#include "nodes/execnodes.h"

#include "pg/dispatch/queue.h"
#include "pg/exec/node.h"
#include "pg/functions/scoring.h"

typedef struct GpfScorer GpfScorer;

/* Where one call's result for one row will be. */
typedef struct GpfTicket
{
	const GpfCall *call; /* NULL if the row is left to the ordinary call */
	union
	{
		const void *results;
		Datum value; /* of gpuforest_predict, once settled */
	};
} GpfTicket;

/* The batches that hold a run of rows, and the memory that their tickets point to. */
typedef struct GpfShipment
{
	MemoryContext context;
	List *batches;
	uint32 room;  /* how many more rows may come */
	size_t bytes; /* in the batches */
	bool is_full; /* one of the batches is */
} GpfShipment;

/* In rising order. */
typedef enum GpfVerdict
{
	GPF_SCORED,
	GPF_GIVES_NULL, /* an argument is NULL */
	GPF_MAY_RAISE	/* if the ordinary call is evaluated */
} GpfVerdict;

/* It holds its models and queues in `context`, and lets go of them when that is deleted. */
GpfScorer *gpf_scorer_create(List *calls, PlanState *node, const GpfNodeSettings *settings,
							 MemoryContext context, GpfQueueStats *stats);

/* Opens the models that are the same for every row. Returns the input columns still needed. */
Bitmapset *gpf_scorer_bind(GpfScorer *scorer);

void gpf_scorer_prepare_parallel(GpfScorer *scorer);

/*
 * Adds a row to the shipment, and writes a ticket for each call, straight after the tickets of the
 * shipment's last row. Returns the worst verdict.
 */
GpfVerdict gpf_scorer_add_row(GpfScorer *scorer, TupleTableSlot *row, GpfShipment *shipment,
							  GpfTicket *tickets);

/*
 * If the calls need no more of the next rows than one column of arrays, those can be added in bulk.
 * Adding stops at any array that is not a plain copy like the first, and returns how many came
 * before it.
 */
bool gpf_scorer_takes_arrays(const GpfScorer *scorer);
int gpf_scorer_add_arrays(GpfScorer *scorer, const Datum *arrays, int count, GpfShipment *shipment,
						  GpfTicket *tickets);

/* Submits the batches of the shipment being filled. */
void gpf_scorer_send(GpfScorer *scorer);

/* Once the shipment's batches are done, works out what it can of all its rows' values. */
void gpf_scorer_settle(const GpfScorer *scorer, GpfTicket *tickets, uint32 n_rows);

/* Whether that leaves every call's value in its ticket. */
bool gpf_scorer_settles_all(const GpfScorer *scorer);

/* Makes the calls' values from a row's settled tickets. */
void gpf_scorer_redeem(const GpfScorer *scorer, const GpfTicket *tickets, Datum *values,
					   bool *nulls);

#endif
