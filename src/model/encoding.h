/*
 * The stored encoding of a head, which docs/storage.md lays out.
 */
#ifndef GPF_ENCODING_H
#define GPF_ENCODING_H

#include "model/codec.h"
#include "model/head.h"

/* What is read must then be validated, and indexed. */
void gpf_transfer_head(GpfCodec *codec, GpfHead *head);

#endif
