/*
 * The CPU route: scores in this process, before returning.
 */
#ifndef GPF_ON_CPU_H
#define GPF_ON_CPU_H

#include "pg/dispatch/queue.h"

/* Serves interrupts as it goes. rows_to_come is how many more are expected after these. */
void gpf_score_on_cpu(const GpfJob *job, const GpfRows *rows, double rows_to_come, void *results);

/* Lays the model out now, rather than when enough rows have come. */
void gpf_prepare_cpu(const GpfJob *job, GpfRowType type);

/* Nanoseconds for a row in a batch: as timed, once it has been. */
double gpf_cpu_row_time(const GpfJob *job, GpfRowType type);

/* Nanoseconds for this many rows, with whatever must be read and laid out first. */
double gpf_cpu_forecast(const GpfJob *job, GpfRowType type, double n_rows);

#endif
