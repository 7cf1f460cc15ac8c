/*
 * Finds where the attributes of heap tuples lie, for a few tuples at once.
 *
 * The server deforms one tuple at a time, and each attribute's offset waits for the length of the
 * one before. Taking one attribute of many tuples at a time removes that wait, and most branches.
 */
#ifndef GPF_DEFORM_H
#define GPF_DEFORM_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/bitmapset.h"

#include "base/clones.h"

/* The most rows that are deformed or decoded at once. They stay in the first-level cache. */
#define GPF_MOST_AT_ONCE 32

typedef struct GpfDeformer GpfDeformer;

/* For these attributes, numbered from 1. The descriptor must last as long as the deformer. */
GpfDeformer *gpf_deformer_create(TupleDesc descriptor, const Bitmapset *attributes);

/* Where gpf_deform() puts one of those attributes: each tuple's GpfValue.bytes. */
const char *const *gpf_deformed(const GpfDeformer *deformer, int attribute);

void gpf_deform(GpfDeformer *deformer, const HeapTupleHeader *tuples, int count);

#endif
