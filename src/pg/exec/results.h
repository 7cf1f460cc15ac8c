/*
 * The last part of a row's way through the batch node: from an engine's results to SQL values.
 */
#ifndef GPF_RESULTS_H
#define GPF_RESULTS_H

#include "pg/exec/calls.h"
#include "pg/exec/row_buffer.h"

/* Waits for a buffer's batches, and works out the values that are float8s. Resets `scratch`. */
void gpf_finish_results(const GpfNodeCall *calls, int n_calls, GpfRowBuffer *buffer,
						ExprContext *scratch);

/* Whether that leaves the value of every call in its GpfCallResult. */
bool gpf_finishes_all(const GpfNodeCall *calls, int n_calls);

/* Makes the calls' values for one row of a finished buffer. */
void gpf_result_values(const GpfNodeCall *calls, int n_calls, const GpfCallResult *results,
					   Datum *values, bool *nulls);

#endif
