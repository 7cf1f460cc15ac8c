
-- Since 0.2.0. What a run checks and decides before it scores. These run as the caller.

CREATE PROCEDURE gpuforest_internal.check_not_dropped(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	dropped_table text := CASE
		WHEN relation_of(job.key) IS NULL THEN 'source'
		WHEN relation_of(job.scores) IS NULL THEN 'table of scores' END;
	dropped_column text := CASE
		WHEN name_of(job.key) IS NULL OR name_of(job.scores) IS NULL THEN 'key column'
		WHEN name_of(job.features) IS NULL AND job.features IS NOT NULL THEN 'features column'
		WHEN (key_sql_of(job)).equal IS NULL THEN 'primary key of the table of scores' END;
BEGIN
	IF coalesce(dropped_table, dropped_column) IS NOT NULL THEN
		RAISE USING
			ERRCODE = CASE WHEN dropped_table IS NULL THEN 'undefined_column'
				ELSE 'undefined_table' END,
			MESSAGE = format('the %s of job "%s" has been dropped',
				coalesce(dropped_table, dropped_column), job.name),
			HINT = 'Drop the job with gpuforest_drop_job(), and create it again.';
	END IF;
END
$$;

-- Gives the table of scores the key's present type. If its keys cannot be cast to that, their
-- scores go, and the full pass that follows a change of columns makes them again.
CREATE PROCEDURE gpuforest_internal.follow_key_type(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	key record := base_type(job.key);
	alter_key text := format('ALTER TABLE %s ALTER %I TYPE %s USING ', relation_of(job.scores),
		name_of(job.scores), key.declaration);
BEGIN
	IF key.declaration <> (base_type(job.scores)).declaration THEN
		EXECUTE alter_key || format('CAST(%I AS %s)', name_of(job.scores), key.bare_name);
	END IF;
EXCEPTION WHEN cannot_coerce OR data_exception OR unique_violation THEN
	EXECUTE format('TRUNCATE ONLY %s', relation_of(job.scores));
	EXECUTE alter_key || 'NULL';
END
$$;

-- Every batch starts with this, since anything can have happened to the tables after the last one.
CREATE PROCEDURE gpuforest_internal.check_tables(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	CALL check_not_dropped(job);
	CALL check_no_untrusted_code(job);
	CALL check_owner_may_read(job);
	-- Statements on it say ONLY, and so would find no score to remove.
	IF is_hypertable(relation_of(job.scores)) THEN
		RAISE feature_not_supported USING
			MESSAGE = format('the table of scores of job "%s" has become a hypertable', job.name),
			DETAIL = 'A run could not remove the scores of deleted rows from its chunks.',
			HINT = 'Drop the job and that table, and create the job again.';
	END IF;
	-- The new type may sort in another order than the ranges that are already done.
	IF (base_type(job.key)).declaration <> (base_type(job.scores)).declaration THEN
		RAISE serialization_failure USING
			MESSAGE = format('the key of job "%s" changed its type during the run', job.name),
			HINT = 'Run the job again.';
	END IF;
END
$$;

-- With row_security off, a query fails if any policy would apply to it, even beneath a view.
CREATE FUNCTION gpuforest_internal.sees_every_row(job gpuforest_internal.job_state) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp
SET row_security = off AS $$
BEGIN
	PERFORM run_statement(job,
		format('SELECT ARRAY[s.%I::text] FROM %s AS s LIMIT 0', name_of(key), relation_of(key)))
	FROM unnest(ARRAY[job.key, job.scores]) AS key;
	RETURN true;
EXCEPTION WHEN insufficient_privilege THEN
	RETURN false;
END
$$;

CREATE FUNCTION gpuforest_internal.trigger_name(job text) RETURNS name
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT 'gpuforest_job_' || left(encode(sha256(convert_to(job, 'UTF8')), 'hex'), 16)
$$;

-- A digest of all that can change scores without firing the trigger. NULL if some table of the
-- source has no trigger that always fires, or is a child but no partition, for which the trigger
-- records nothing. A catalog row's xmin also shows an undone change.
CREATE FUNCTION gpuforest_internal.fingerprint_of(job gpuforest_internal.job_state) RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	WITH RECURSIVE tables (oid) AS (
		SELECT relation_of(job.key)::oid
		UNION
		SELECT inhrelid FROM tables JOIN pg_inherits ON inhparent = oid AND NOT inhdetachpending
	), types (oid) AS (
		-- The source's row type, and every type within it.
		SELECT reltype FROM pg_class WHERE oid = relation_of(job.key)
		UNION
		SELECT unnest(ARRAY[typbasetype, typelem, atttypid])
		FROM types JOIN pg_type USING (oid) LEFT JOIN pg_attribute ON attrelid = typrelid
	)
	SELECT sha256(convert_to(concat(
		job.model,
		-- TRUNCATE and rewrites give a table a new file.
		array_agg((c.oid, c.relfilenode, t.oid, t.xmin) ORDER BY c.oid),
		(SELECT relfilenode FROM pg_class WHERE oid = relation_of(job.scores)),
		-- Columns, fields and the labels of enums are matched to the model's by name.
		ARRAY(SELECT a.xmin FROM types JOIN pg_type USING (oid)
			JOIN pg_attribute AS a ON attrelid = typrelid ORDER BY attrelid, attnum),
		ARRAY(SELECT e.xmin FROM types JOIN pg_enum AS e ON enumtypid = types.oid ORDER BY e.oid)
	), 'UTF8'))
	FROM tables JOIN pg_class AS c USING (oid)
	LEFT JOIN pg_trigger AS t ON tgrelid = c.oid AND tgname = trigger_name(job.name)
	HAVING bool_and(relkind IN ('r', 'p') AND tgenabled IS NOT DISTINCT FROM 'A'
		AND (c.oid = relation_of(job.key) OR relispartition) AND citus_kind(c.oid) IS NULL)
		AND NOT is_hypertable(relation_of(job.key))
$$;

-- DISABLE TRIGGER and then ENABLE TRIGGER, as around a bulk load, does not bring back ALWAYS.
CREATE PROCEDURE gpuforest_internal.warn_of_idle_trigger(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF is_hypertable(relation_of(job.key)) THEN
		RAISE WARNING USING ERRCODE = 'object_not_in_prerequisite_state',
			MESSAGE = format('job "%s" reads every row, because its source has become a hypertable',
				job.name),
			HINT = 'Drop the job and its table of scores, and create it without track_changes.';
	ELSIF EXISTS (SELECT FROM pg_trigger WHERE tgname = trigger_name(job.name) AND tgenabled <> 'A')
	THEN
		RAISE WARNING USING ERRCODE = 'object_not_in_prerequisite_state',
			MESSAGE = format('job "%s" reads every row, because its trigger does not always fire',
				job.name),
			HINT = format('To mend it: ALTER TABLE %s ENABLE ALWAYS TRIGGER %I;',
				relation_of(job.key), trigger_name(job.name));
	END IF;
END
$$;

CREATE FUNCTION gpuforest_internal.plan_run(
	job gpuforest_internal.job_state, caller_search_path text
) RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	schema regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'gpuforest');
	model text;
BEGIN
	job.caller_search_path := caller_search_path;
	CALL check_not_dropped(job);
	CALL check_no_untrusted_code(job);
	CALL follow_key_type(job);
	CALL distribute_like(relation_of(job.scores), relation_of(job.key), name_of(job.scores));
	EXECUTE format('SELECT %s.gpuforest_resolve($1)', schema) INTO model USING job.model;
	job.model := model;
	job.sees_every_row := sees_every_row(job);

	-- The recorded keys include those of rows that a policy would hide.
	IF job.track_changes AND job.sees_every_row THEN
		job.fingerprint := fingerprint_of(job);
		IF job.fingerprint IS NULL THEN
			CALL warn_of_idle_trigger(job);
		END IF;
	END IF;
	RETURN job;
END
$$;
