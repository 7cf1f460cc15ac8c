/*
 * All that the library knows of Citus. Where Citus is not loaded, each of these returns at once.
 */
#ifndef GPF_CITUS_H
#define GPF_CITUS_H

#include "nodes/supportnodes.h"

#include "pg/catalog/change.h"
#include "pg/catalog/relations.h"

/* copies.c */

/* Whether the server has loaded Citus, and whether this database has the extension too. */
bool gpf_citus_is_loaded(void);
bool gpf_has_citus(void);

/*
 * If this process must read copies of the models, puts their OIDs in place of the originals' and
 * returns true. It is an error if the node has none.
 */
bool gpf_citus_find_copies(Oid extension, Oid relations[GPF_N_RELATIONS]);

/* For a process that reads copies: the current user's right to every model, and to one. */
bool gpf_citus_may_use_all(void);
bool gpf_citus_may_use(const char *name);

/* Raises an error if this process cannot see what its own transaction has done to that model. */
void gpf_citus_check_visible(const char *name);

/* Whether Citus keeps this table's rows in shards. */
bool gpf_citus_has_shards(Oid table);

/* In a database with Citus: whether it is neither a distributed nor a reference table. */
bool gpf_citus_is_local(Oid table);

/* Raises an error in a process that must read copies. */
void gpf_citus_require_coordinator(const char *function);

/* Makes transactions that change models take turns, even if their models differ. */
void gpf_citus_await_turn(void);

/* Sends a change to every node. If it did, call the second once the settings are restored. */
bool gpf_citus_copy_model(const GpfChange *change);
void gpf_citus_keep_connections(void);

/* Waits until every change that this node has committed has been committed on the others too. */
void gpf_citus_await_commits(void);

void gpf_citus_init(void);

/* sent_rows.c */

/* A call, changed so that the rows in its arguments reach the workers whole. NULL without Citus. */
Node *gpf_citus_keep_rows_whole(const SupportRequestSimplify *request);

#endif
