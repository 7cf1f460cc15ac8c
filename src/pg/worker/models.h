/*
 * The GPU worker's side of the cache: the models that clients stream to it.
 */
#ifndef GPF_MODELS_H
#define GPF_MODELS_H

#include "pg/worker/pool.h"

/* The model, which is then held for a second; NULL if a client must upload it. */
GpfCacheEntry *gpf_use_model(const GpfDigest *digest);

/* Holds the models of the batches that wait for an upload, for another second. */
void gpf_hold_waiting_models(GpfPool *pool);

/* Takes a piece of a stored forest. Answers GPF_MODEL_MISSING until the whole is cached. */
GpfOutcome gpf_receive_piece(const GpfCommand *command, const char *piece, GpfError *error);

/* Lets go of models not used lately and of abandoned uploads. Returns whether any are left. */
bool gpf_tidy_models(GpfPool *pool);

void gpf_forget_models(void);

/* Tells clients what the cache holds. */
void gpf_publish_models(GpfPool *pool);

/* Describes this process's cache, most recently used first. Returns how many lines it wrote. */
int gpf_list_models(GpfCachedModel *models, int most);

#endif
