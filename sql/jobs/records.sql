
-- Since 0.2.0. The steps that read and write the jobs' own tables. They run as the extension's
-- owner, so they read no user's table and evaluate nothing of a user's.

-- Whether a role may run or drop a job. The privileges on its table of scores decide. Once
-- that is gone, whoever could have created the job may clear it away.
CREATE FUNCTION gpuforest_internal.may(role oid, action text, job gpuforest_internal.jobs)
RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT CASE
		WHEN scores IS NULL THEN source IS NULL OR (has_any_column_privilege(role, source, 'SELECT')
			AND (has_table_privilege(role, source, 'TRIGGER') OR NOT job.track_changes))
		WHEN action = 'run' THEN (SELECT bool_and(has_table_privilege(role, scores, privilege))
			FROM unnest('{SELECT, INSERT, UPDATE, DELETE}'::text[]) AS privilege)
		WHEN action = 'drop' THEN
			pg_has_role(role, (SELECT relowner FROM pg_class WHERE oid = scores), 'USAGE')
	END
	FROM relation_of(job.scores) AS scores, relation_of(job.key) AS source
$$;

CREATE FUNCTION gpuforest_internal.open_job(job_name text, caller oid, action text)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	stored jobs;
	job job_state;
BEGIN
	SELECT * INTO stored FROM jobs WHERE name = job_name;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('job "%s" does not exist', job_name),
			HINT = 'The view gpuforest_jobs lists the jobs, and gpuforest_create_job() adds one.';
	ELSIF may(caller, action, stored) IS NOT TRUE THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('permission denied to %s job "%s"', action, job_name),
			HINT = CASE action WHEN 'drop' THEN 'The owner of its table of scores can drop it.'
				ELSE 'A run needs SELECT, INSERT, UPDATE and DELETE on its table of scores.' END;
	END IF;

	SELECT name, scores, key, track_changes, features, model, is_classifier, class, reasons, caller
	INTO job FROM (SELECT stored.*) AS columns;
	RETURN job;
END
$$;

CREATE FUNCTION gpuforest_internal.record_change() RETURNS trigger
AS 'MODULE_PATHNAME', 'gpuforest_record_change' LANGUAGE C;

CREATE FUNCTION gpuforest_internal.store_job(job gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	INSERT INTO jobs VALUES (job.name, job.scores, job.key, job.track_changes, job.features,
		job.model, job.is_classifier, job.class, job.reasons, now())
	ON CONFLICT DO NOTHING;
	IF NOT FOUND THEN
		RAISE duplicate_object USING MESSAGE = format('job "%s" already exists', job.name),
			HINT = 'Drop it with gpuforest_drop_job(), or choose another name.';
	END IF;

	-- The server copies a row trigger to every partition. ALWAYS makes it fire for the changes that
	-- a subscription applies.
	IF job.track_changes THEN
		EXECUTE format($trigger$
			CREATE OR REPLACE TRIGGER %1$I AFTER INSERT OR UPDATE OR DELETE ON %2$s
			FOR EACH ROW EXECUTE FUNCTION record_change(%3$L);
			ALTER TABLE %2$s ENABLE ALWAYS TRIGGER %1$I
		$trigger$, trigger_name(job.name), relation_of(job.key), job.name);
	END IF;
	RETURN job;
END
$$;

CREATE FUNCTION gpuforest_internal.forget_job(state gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	PERFORM FROM pg_trigger WHERE tgrelid = relation_of(state.key)
		AND tgname = trigger_name(state.name) AND tgfoid = 'record_change()'::regprocedure;
	IF FOUND THEN
		EXECUTE format('DROP TRIGGER %I ON %s', trigger_name(state.name), relation_of(state.key));
	END IF;
	DELETE FROM jobs WHERE name = state.name;
	DELETE FROM runs WHERE job = state.name;
	DELETE FROM changes WHERE job = state.name;
	DELETE FROM baselines WHERE job = state.name;
	RETURN state;
END
$$;

-- The caller holds the job's lock, so no other run of it is under way.
CREATE FUNCTION gpuforest_internal.begin_run(state gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	runs_kept CONSTANT integer := 1000;
BEGIN
	state.run := (SELECT coalesce(max(run), 0) + 1 FROM runs WHERE job = state.name);
	UPDATE runs SET outcome = 'interrupted'
	WHERE job = state.name AND run = state.run - 1 AND outcome IS NULL;
	DELETE FROM runs WHERE job = state.name AND run <= state.run - runs_kept;

	-- A restore may have left a materialized view known only by name. From now on, follow renames.
	UPDATE jobs SET key = key::text::column_reference, features = features::text::column_reference
	WHERE name = state.name
		AND EXISTS (SELECT FROM pg_class WHERE oid = relation_of(state.key) AND relkind = 'm');

	INSERT INTO runs (job, run, run_by, pid, started_at)
	VALUES (state.name, state.run, pg_get_userbyid(state.caller), pg_backend_pid(),
		clock_timestamp())
	RETURNING rows_read, rows_written, rows_removed, rows_with_problems
	INTO state.rows_read, state.rows_written, state.rows_removed, state.rows_with_problems;
	state.done := false;
	RETURN state;
END
$$;

-- A full pass reads each row after this commits, so it covers every change that is deleted here.
CREATE FUNCTION gpuforest_internal.choose_pass(state gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	state.full_pass := NOT EXISTS (
		SELECT FROM baselines WHERE job = state.name AND fingerprint = state.fingerprint);
	IF state.full_pass THEN
		DELETE FROM baselines WHERE job = state.name;
		DELETE FROM changes WHERE job = state.name;
	END IF;
	UPDATE runs SET model = state.model, full_pass = state.full_pass
	WHERE job = state.name AND run = state.run;
	RETURN state;
END
$$;

-- The keys are deleted in the transaction that scores their rows, so an abort puts them back.
-- A plan that was kept from when the table was small must not compare every row with every ctid.
CREATE FUNCTION gpuforest_internal.take_changes(state gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp
SET enable_seqscan = off AS $$
DECLARE
	wanted bigint := batch_rows(state);
BEGIN
	IF NOT state.full_pass THEN
		WITH taken AS (
			DELETE FROM changes
			WHERE ctid = ANY (ARRAY(SELECT ctid FROM changes WHERE job = state.name LIMIT wanted))
			RETURNING key
		)
		SELECT array_agg(DISTINCT key), count(*) < wanted
		INTO state.changed_keys, state.done FROM taken;
	END IF;
	RETURN state;
END
$$;

CREATE FUNCTION gpuforest_internal.record_progress(state gpuforest_internal.job_state)
RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	UPDATE runs SET rows_read = state.rows_read, rows_written = state.rows_written,
		rows_removed = state.rows_removed, rows_with_problems = state.rows_with_problems,
		finished_at = CASE WHEN state.done THEN clock_timestamp() END,
		outcome = CASE WHEN state.done THEN 'succeeded' END
	WHERE job = state.name AND run = state.run;

	IF state.fingerprint IS NULL THEN
		DELETE FROM baselines WHERE job = state.name;
	ELSIF state.done AND state.full_pass THEN
		INSERT INTO baselines VALUES (state.name, state.fingerprint);
	END IF;
	state.changed_keys := NULL;
	RETURN state;
END
$$;

CREATE FUNCTION gpuforest_internal.record_failure(
	state gpuforest_internal.job_state, canceled boolean, message text
) RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	UPDATE runs SET finished_at = clock_timestamp(), error = message,
		outcome = CASE WHEN canceled THEN 'interrupted' ELSE 'failed' END
	WHERE job = state.name AND run = state.run;

	-- A recorded key may be the cause. The next run does without them, so that it is not stuck too.
	IF NOT canceled AND NOT state.full_pass THEN
		DELETE FROM baselines WHERE job = state.name;
	END IF;
	RETURN state;
END
$$;
