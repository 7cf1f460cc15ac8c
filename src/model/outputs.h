/*
 * From an engine's sums to what the user sees. This always runs on the CPU, so that every device
 * shares one exp().
 */
#ifndef GPF_OUTPUTS_H
#define GPF_OUTPUTS_H

#include "forest/forest.h"

uint32_t gpf_output_count(const GpfHead *head);

/* Writes n_sums margins, as the library reports them. */
void gpf_margins(const GpfHead *head, const double *sums, double *margins);

/* Writes gpf_output_count() outputs, in room for n_sums. */
void gpf_outputs(const GpfHead *head, const double *sums, double *outputs);

/* The only output of a model that has one sum. Called once a row, so it is kept lean. */
double gpf_single_output(const GpfHead *head, double sum);

/* Replaces each of many rows' sums by its gpf_single_output(), to the bit. */
void gpf_single_outputs(const GpfHead *head, double *sums, uint32_t n_rows);

/* For classifiers: writes n_classes probabilities. */
void gpf_probabilities(const GpfHead *head, const double *sums, double *probabilities);

/* For classifiers. A tie goes to the first class. */
uint32_t gpf_winning_class(const GpfHead *head, const double *sums);

#endif
