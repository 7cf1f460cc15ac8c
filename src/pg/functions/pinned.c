/*
 * Scoring by digest: gpuforest_predict_pinned().
 *
 * A digest always gives the same score, so the function is declared IMMUTABLE. But whether it gives
 * one at all depends on the model tables and on the user's rights, which the server then takes no
 * care of. This file makes up for that in queries, and sql/pinned.sql keeps the function out of
 * indexes and the like.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "pg/functions/call_site.h"
#include "pg/functions/scoring.h"

static const GpfVersion *
find_digest(const bytea *digest, bool missing_ok)
{
	if (VARSIZE_ANY_EXHDR(digest) != GPF_DIGEST_BYTES)
		return NULL;
	return gpf_find_digest((const GpfDigest *) VARDATA_ANY(digest), missing_ok);
}

/* A user who may use only some models is not told whether another one has the digest. */
static void
refuse_digest(const bytea *digest)
{
	char hex[2 * GPF_DIGEST_BYTES + 1] = {0};

	if (VARSIZE_ANY_EXHDR(digest) != GPF_DIGEST_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a model's digest has %d bytes, not %d", GPF_DIGEST_BYTES,
					   (int) VARSIZE_ANY_EXHDR(digest)),
				errhint("For a model's name, write (SELECT gpuforest_digest('name'))."));
	hex_encode(VARDATA_ANY(digest), GPF_DIGEST_BYTES, hex);
	if (!gpf_may_use_all())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to use gpuforest models"),
				errdetail("In database \"%s\" on this server, role \"%s\" may use no model with "
						  "digest \\x%s.",
						  get_database_name(MyDatabaseId), GetUserNameFromId(GetUserId(), false),
						  hex),
				errhint("Load the model there if it is absent, and allow it with "
						"gpuforest_grant()."));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("no model in database \"%s\" on this server has digest \\x%s",
				   get_database_name(MyDatabaseId), hex),
			errhint("Load the same file there, with the same options. The view gpuforest_models "
					"lists each version's digest."));
}

GpfModel *
gpf_open_digest(Datum digest, bool missing_ok)
{
	const bytea *bytes = DatumGetByteaPP(digest);
	const GpfVersion *version = find_digest(bytes, missing_ok);

	if (!version && !missing_ok)
		refuse_digest(bytes);
	return version ? gpf_model_hold(version) : NULL;
}

/* The planner evaluates such a call itself, and puts the score in the plan. */
static bool
has_only_constants(const Node *call)
{
	return call && IsA(call, FuncExpr) && IsA(linitial(((const FuncExpr *) call)->args), Const) &&
		   IsA(lsecond(((const FuncExpr *) call)->args), Const);
}

/*
 * A cached plan would go on giving that score after a revoke, a SET ROLE or a drop. So tell this
 * process that the function has changed: the plan is then run once, and made again the next time.
 */
static void
expire_cached_plans(Oid function)
{
	CallSyscacheCallbacks(PROCOID, GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(function)));
}

static bool
is_digest_in_sight(FunctionCallInfo fcinfo)
{
	Datum digest = PG_GETARG_DATUM(GPF_MODEL_ARG);

	return gpf_model_map_find(gpf_call_site_models(fcinfo->flinfo), digest) ||
		   find_digest(DatumGetByteaPP(digest), true);
}

Datum
gpf_call_pinned(FunctionCallInfo fcinfo)
{
	if (has_only_constants(fcinfo->flinfo->fn_expr))
		expire_cached_plans(fcinfo->flinfo->fn_oid);
	if (IsInParallelMode() || is_digest_in_sight(fcinfo))
		return gpf_call(fcinfo, &gpf_pinned_function);

	/*
	 * PL/pgSQL takes no new snapshot for an immutable expression, so the active one may be older
	 * than a model that the same block has just loaded or named.
	 */
	PushActiveSnapshot(GetTransactionSnapshot());

	Datum score = gpf_call(fcinfo, &gpf_pinned_function);

	PopActiveSnapshot();
	return score;
}
