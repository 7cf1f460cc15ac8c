
-- Since 0.2.0. Scoring one batch of a run, as the caller. A full pass takes ranges of keys in
-- order, and any other run takes the keys that have changed.

-- Small at first, so that progress shows and little is lost to a cancel. Larger later, since each
-- batch is a whole scan of a source that has no index on its key.
CREATE FUNCTION gpuforest_internal.batch_rows(job gpuforest_internal.job_state) RETURNS bigint
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT least(greatest((job.rows_read + job.rows_removed) / 4, 10000), 500000)
$$;

CREATE FUNCTION gpuforest_internal.add_counts(
	job gpuforest_internal.job_state, result gpuforest_internal.statement_result
) RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	job.rows_read := job.rows_read + result.rows_read;
	job.rows_written := job.rows_written + result.rows_written;
	job.rows_removed := job.rows_removed + result.rows_removed;
	job.rows_with_problems := job.rows_with_problems + result.rows_with_problems;
	RETURN job;
END
$$;

-- The condition that an expression is above one key and at most another. Either may be NULL, for
-- no bound. IS DISTINCT FROM, unlike IS NOT NULL, passes a composite key that has a NULL field.
CREATE FUNCTION gpuforest_internal.in_range(
	key gpuforest_internal.key_sql, expression text, above text, at_most text
) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT coalesce(
		string_agg(format('%s %s CAST(%L AS %s)', expression, operator, bound, key.type), ' AND '),
		expression || ' IS DISTINCT FROM NULL')
	FROM (VALUES (key.greater, above), (key.at_most, at_most)) AS bounds (operator, bound)
	WHERE bound IS NOT NULL
$$;

-- Keys in order, about 10,000 rows apart. They only decide where batches end, so a sample of a
-- large table's pages will do. The stored scores count as rows too, since all may need removing.
CREATE FUNCTION gpuforest_internal.find_range_ends(
	job gpuforest_internal.job_state, key gpuforest_internal.key_sql
) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	source regclass := relation_of(job.key);
	-- A view has no size, and cannot be sampled.
	is_large boolean := (SELECT sum(size_of(relid)) > pg_size_bytes('10 MB')
		FROM (SELECT source UNION SELECT relid FROM pg_partition_tree(source)) AS tables (relid));
	percent integer := CASE WHEN is_large THEN 2 ELSE 100 END;
BEGIN
	RETURN (run_statement(job, format($statement$
		SELECT ARRAY(
			SELECT pg_catalog.concat(key) FROM (
				SELECT key, row_number() OVER (ORDER BY key) AS position
				FROM (SELECT %1$s FROM %2$s AS s %5$s
					UNION ALL SELECT %3$s FROM %4$s AS o %5$s) AS keys (key)
				WHERE key IS DISTINCT FROM NULL
			) AS sorted WHERE mod(position, %6$s::bigint) = 0 ORDER BY position)
	$statement$, key.in_source, source, key.in_scores, relation_of(job.scores),
		CASE WHEN is_large THEN format('TABLESAMPLE SYSTEM (%s)', percent) END,
		10000 * percent / 100))).keys;
END
$$;

-- Scores the rows that have these keys, and says what is wrong with any that cannot be scored.
CREATE FUNCTION gpuforest_internal.score_keys(
	job gpuforest_internal.job_state, key gpuforest_internal.key_sql, keys text[]
) RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	is_listed text := format(' %s ANY (SELECT CAST(k AS %s) FROM pg_catalog.unnest($1) AS k)',
		key.equal, key.type);
	query text := scoring_query(job, key, relation_of(job.key)::text, key.in_source || is_listed,
		with_problems => true);
BEGIN
	RETURN add_counts(job,
		run_statement(job, reconcile_statement(job, key, query, key.in_scores || is_listed), keys));
END
$$;

CREATE FUNCTION gpuforest_internal.score_range(
	job gpuforest_internal.job_state, key gpuforest_internal.key_sql, last_key text
) RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	query text := scoring_query(job, key, relation_of(job.key)::text,
		in_range(key, key.in_source, job.last_key, last_key), with_problems => false);
	stored text := in_range(key, key.in_scores, job.last_key, last_key);
	result statement_result := run_statement(job,
		format('SELECT NULL::text[], 1 FROM ONLY %s AS o WHERE %s ORDER BY %s LIMIT 1',
			relation_of(job.scores), stored, key.in_scores));
	must_compare boolean := result.rows_read IS NOT NULL;
BEGIN
	IF NOT must_compare THEN
		BEGIN
			result := run_statement(job, insert_statement(job, query));
		EXCEPTION WHEN unique_violation THEN
			must_compare := true;
		END;
	END IF;
	IF must_compare THEN
		result := run_statement(job, reconcile_statement(job, key, query, stored));
	END IF;

	job := add_counts(job, result);
	RETURN CASE WHEN result.keys IS NULL THEN job ELSE score_keys(job, key, result.keys) END;
END
$$;

-- A row whose key is NULL has no place in the table of scores, so a warning is all it can get.
CREATE FUNCTION gpuforest_internal.count_null_keys(job gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	result statement_result;
BEGIN
	IF (SELECT attnotnull FROM pg_attribute
		WHERE attrelid = relation_of(job.key) AND attname = name_of(job.key)::name)
	THEN
		RETURN job;
	END IF;

	result := run_statement(job, format(
		'SELECT NULL::text[], count(*), 0, 0, count(*)
		FROM %s AS s WHERE s.%I IS NOT DISTINCT FROM NULL',
		relation_of(job.key), name_of(job.key)));
	IF result.rows_read > 0 THEN
		RAISE WARNING USING ERRCODE = 'null_value_not_allowed',
			MESSAGE = format('job "%s" left out the rows whose key is NULL', job.name),
			DETAIL = format('%s has %s of them.', relation_of(job.key), result.rows_read);
	END IF;
	RETURN add_counts(job, result);
END
$$;

CREATE FUNCTION gpuforest_internal.score_batch(job gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	key key_sql;
	ranges integer := batch_rows(job) / 10000;
	last_key text;
BEGIN
	CALL check_tables(job);
	key := key_sql_of(job);
	-- Row security may have been switched on since the last batch.
	job.sees_every_row := job.sees_every_row AND sees_every_row(job);
	IF NOT job.sees_every_row THEN
		job.fingerprint := NULL;
	END IF;

	IF job.full_pass THEN
		job.range_ends := coalesce(job.range_ends, find_range_ends(job, key));
		last_key := job.range_ends[ranges];
		job.range_ends := job.range_ends[ranges + 1:];
		job := score_range(job, key, last_key);
		job.last_key := last_key;
		job.done := last_key IS NULL;
		IF job.done THEN
			job := count_null_keys(job);
		END IF;
	ELSIF job.changed_keys IS NOT NULL THEN
		job := score_keys(job, key, job.changed_keys);
	END IF;

	-- The batch may have read a new partition, which would leave no trace if it went again.
	IF job.fingerprint IS NOT NULL AND job.fingerprint IS DISTINCT FROM fingerprint_of(job) THEN
		job.fingerprint := NULL;
	END IF;
	RETURN job;
END
$$;
