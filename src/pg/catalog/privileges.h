/*
 * Who may do what with models.
 *
 * SELECT on the view gpuforest_models lets a role use and read every model, and INSERT on it lets
 * it manage them. gpuforest_grant() lets it use one model: sql/grants.sql says how that is kept.
 */
#ifndef GPF_PRIVILEGES_H
#define GPF_PRIVILEGES_H

/* Whether the current user may score with that model. It need not exist. */
bool gpf_may_use(const char *name);
bool gpf_may_use_all(void);

/* Raises the error for a user who may not. It is the same whether the model exists or not. */
void gpf_deny_use(const char *name) __attribute__((noreturn));

/* Raises an error unless the current user may see models' files and trees. */
void gpf_check_inspector(void);

/* Raises an error unless the current user may load, activate, drop and grant models. */
void gpf_check_manager(void);

/* The relation that holds a model's grants, or InvalidOid if it has none. */
Oid gpf_grant_holder(const char *name);

/* Changes whenever a grant or a role might have, so that a kept answer must be looked up again. */
uint64 gpf_privilege_epoch(void);

void gpf_privileges_init(void);

#endif
