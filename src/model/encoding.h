/*
 * The stored encoding of a head, which docs/storage.md lays out.
 */
#ifndef GPF_ENCODING_H
#define GPF_ENCODING_H

#include "model/codec.h"
#include "model/head.h"

#define GPF_STORED_VERSION 2

/* The first version that can hold the head, which is the one that it is written in. */
uint32_t gpf_head_version(const GpfHead *head);

/* What is read must then be validated, and indexed. */
void gpf_transfer_head(GpfCodec *codec, GpfHead *head);

#endif
