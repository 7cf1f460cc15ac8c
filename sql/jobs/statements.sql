
-- Since 0.2.0. The statements that a job runs on users' tables.
--
-- They run with the caller's search_path behind pg_catalog, since views, policies and triggers may
-- rely on it. So they qualify every function that an overload there could take the place of.

-- The type beneath any domains, which a job's key has in the table of scores and in statements.
CREATE FUNCTION gpuforest_internal.base_type(
	reference gpuforest_internal.column_reference,
	OUT type regtype,
	OUT bare_name text,
	OUT declaration text
) LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	WITH RECURSIVE layers (depth, type, typmod, collation_id) AS (
		SELECT 0, atttypid, atttypmod, attcollation FROM pg_attribute
		WHERE attrelid = relation_of(reference) AND attname = name_of(reference)::name
		UNION ALL
		SELECT depth + 1, typbasetype, typtypmod, collation_id
		FROM layers JOIN pg_type ON oid = type AND typtype = 'd'
	)
	SELECT type, format_type(type, -1), format_type(type, typmod) ||
		coalesce(' COLLATE ' || nullif(collation_id, 0)::regcollation::text, '')
	FROM layers ORDER BY depth DESC LIMIT 1
$$;

-- The pieces of SQL that name and compare a job's keys. The source is "s", and the scores "o".
CREATE TYPE gpuforest_internal.key_sql AS (
	type text,
	in_source text,
	in_scores text,
	at_most text,
	equal text,
	greater text
);

-- The operators are the primary key's. Those of a type such as citext are not in pg_catalog.
CREATE FUNCTION gpuforest_internal.key_sql_of(job gpuforest_internal.job_state)
RETURNS gpuforest_internal.key_sql
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT bare_name, format('CAST(s.%I AS %s)', name_of(job.key), bare_name),
		format('o.%I', name_of(job.scores)), operators[2], operators[3], operators[5]
	FROM base_type(job.key), (
		SELECT array_agg(format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
			ORDER BY amopstrategy) AS operators
		FROM pg_index
		JOIN pg_opclass AS c ON c.oid = indclass[0]
		JOIN pg_amop ON amopfamily = opcfamily
			AND amoplefttype = opcintype AND amoprighttype = opcintype
		JOIN pg_operator AS o ON o.oid = amopopr
		WHERE indrelid = relation_of(job.scores) AND indisprimary
	) AS primary_key
$$;

-- The columns that say how a row was scored, each with that prefix.
CREATE FUNCTION gpuforest_internal.result_columns(job gpuforest_internal.job_state, prefix text)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT concat_ws(', ', prefix || 'score', prefix || 'model', prefix || 'problem',
		CASE WHEN job.is_classifier THEN prefix || 'class' END,
		CASE WHEN job.reasons > 0 THEN prefix || 'reasons' END)
$$;

-- The column "problem", from what gpuforest_check() says of a row that has no score.
CREATE FUNCTION gpuforest_internal.describe_problems(problems jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT coalesce(string_agg(problem ->> 'problem', '; '), 'the features are NULL')
	FROM jsonb_array_elements(problems) AS problem
	WHERE NOT (problem -> 'scored')::boolean
$$;

-- Scores the rows of a FROM item. Without with_problems, the problem is left NULL: working it out
-- means carrying all the features of every row through the plan. Nothing here is volatile, so the
-- calls are batched, and those on one row share its score.
CREATE FUNCTION gpuforest_internal.scoring_query(
	job gpuforest_internal.job_state, key gpuforest_internal.key_sql, source text, condition text,
	with_problems boolean
) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	schema regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'gpuforest');
	model_and_features text := format('%L, s.%s', job.model,
		coalesce(quote_ident(name_of(job.features)), '*'));
	prediction text := format('%s.gpuforest_try_predict(%s)', schema, model_and_features);
	-- The other functions would raise an error for a row that cannot be scored.
	if_scored text := 'CASE WHEN %s IS NOT NULL THEN %s.%s(%s) END';
BEGIN
	RETURN format(
		'SELECT %s AS key, %s AS score, %L::text AS model, %s AS problem, %s AS class, %s AS reasons
		FROM %s AS s WHERE %s',
		key.in_source,
		CASE WHEN job.class IS NULL THEN prediction
			ELSE format(if_scored, prediction, schema, 'gpuforest_probability',
				concat_ws(', ', model_and_features, quote_literal(job.class))) END,
		job.model,
		CASE WHEN NOT with_problems THEN 'NULL::text'
			ELSE format('CASE WHEN %s IS NULL
				THEN gpuforest_internal.describe_problems(%s.gpuforest_check(%s)) END',
				prediction, schema, model_and_features) END,
		CASE WHEN NOT job.is_classifier THEN 'NULL::text'
			ELSE format(if_scored, prediction, schema, 'gpuforest_predict_class',
				model_and_features) END,
		CASE WHEN job.reasons = 0 THEN 'NULL::jsonb'
			ELSE format(if_scored, prediction, schema, 'gpuforest_reasons',
				concat_ws(', ', model_and_features, job.reasons, quote_literal(job.class))) END,
		source, condition);
END
$$;

-- What every statement of a job returns. Keys that are listed in it are left out of its counts.
CREATE TYPE gpuforest_internal.statement_result AS (
	keys text[],
	rows_read bigint,
	rows_written bigint,
	rows_removed bigint,
	rows_with_problems bigint
);

-- Stores scores for keys that have none yet, as cheaply as can be. Lists the rows without a score.
CREATE FUNCTION gpuforest_internal.insert_statement(
	job gpuforest_internal.job_state, scoring_query text
) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT format($statement$
		WITH written AS (
			INSERT INTO %1$s AS o (%2$I, %3$s, scored_at)
			SELECT key, %3$s, now() FROM (%4$s) AS scored
			RETURNING CASE WHEN o.score IS NULL THEN pg_catalog.concat(o.%2$I) END AS unscored
		)
		SELECT pg_catalog.array_agg(unscored) FILTER (WHERE unscored IS NOT NULL),
			count(*) - pg_catalog.count(unscored), count(*) - pg_catalog.count(unscored), 0, 0
		FROM written
	$statement$, relation_of(job.scores), name_of(job.scores), result_columns(job, ''),
		scoring_query)
$$;

-- Makes the stored scores that meet a condition equal the query's, and writes only what differs.
-- It leaves alone, and lists, the rows for which the query gives neither a score nor a problem.
--
-- A FULL JOIN is never planned as a nested loop, and deleting by ctid needs no join. So the
-- statement is not quadratic when statistics are stale, as they are while a table is being filled.
-- But a table that Citus has split into shards has the same ctid in each, and so goes by its key.
CREATE FUNCTION gpuforest_internal.reconcile_statement(
	job gpuforest_internal.job_state, key gpuforest_internal.key_sql, scoring_query text,
	scores_condition text
) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT format($statement$
		WITH fresh AS (
			SELECT key, count(*) AS copies, %10$L::text AS model,
				CASE WHEN count(*) = 1 THEN min(score) END AS score,
				CASE WHEN count(*) = 1 THEN min(class) END AS class,
				CASE WHEN count(*) = 1 THEN min(reasons::text)::jsonb END AS reasons,
				CASE WHEN count(*) = 1 THEN min(problem)
					ELSE count(*)::text || ' rows have this key' END AS problem
			FROM (%1$s) AS scored GROUP BY key
		), compared AS MATERIALIZED (
			SELECT fresh.*, stored.row_id, (%7$s) IS DISTINCT FROM (%8$s) AS differs,
				fresh.score IS NOT NULL OR fresh.problem IS NOT NULL AS settled
			FROM fresh FULL JOIN (
				SELECT %12$s AS row_id, o.%3$I AS key, %6$s FROM ONLY %2$s AS o WHERE %4$s
			) AS stored ON fresh.key %5$s stored.key
		), gone AS MATERIALIZED (
			SELECT row_id FROM compared WHERE copies IS NULL AND %11$L
		), removed AS (
			DELETE FROM ONLY %2$s AS o WHERE %12$s %13$s RETURNING 1
		), written AS (
			INSERT INTO %2$s (%3$I, %6$s, scored_at)
			SELECT key, %6$s, now() FROM compared WHERE settled AND differs
			ON CONFLICT (%3$I) DO UPDATE SET (%6$s, scored_at) = (%9$s, excluded.scored_at)
			RETURNING 1
		)
		SELECT pg_catalog.array_agg(pg_catalog.concat(key))
				FILTER (WHERE copies > 0 AND NOT settled),
			coalesce(sum(copies) FILTER (WHERE settled), 0),
			(SELECT count(*) FROM written), (SELECT count(*) FROM removed),
			coalesce(sum(copies) FILTER (WHERE problem IS NOT NULL), 0)
		FROM compared
	$statement$, scoring_query, relation_of(job.scores), name_of(job.scores), scores_condition,
		key.equal, result_columns(job, ''), result_columns(job, 'fresh.'),
		result_columns(job, 'stored.'), result_columns(job, 'excluded.'), job.model,
		job.sees_every_row, CASE WHEN by_ctid THEN 'o.ctid' ELSE key.in_scores END,
		CASE WHEN by_ctid THEN '= ANY (ARRAY(TABLE gone))' ELSE key.equal || ' ANY (TABLE gone)' END)
	FROM (SELECT citus_kind(relation_of(job.scores)) IS NULL) AS choice (by_ctid)
$$;

-- Runs a statement, with the keys as $1. The other settings keep keys exact as text.
CREATE FUNCTION gpuforest_internal.run_statement(
	job gpuforest_internal.job_state, statement text, keys text[] DEFAULT NULL
) RETURNS gpuforest_internal.statement_result
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp
SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 1 AS $$
DECLARE
	result gpuforest_internal.statement_result;
BEGIN
	PERFORM set_config('search_path',
		concat_ws(', ', 'pg_catalog', nullif(job.caller_search_path, ''), 'pg_temp'), true);
	EXECUTE statement INTO result USING keys;
	RETURN result;
END
$$;
