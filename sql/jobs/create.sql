
-- Since 0.2.0. The steps of gpuforest_create_job() that run as the caller.

CREATE FUNCTION gpuforest_internal.find_column(relation regclass, column_name text)
RETURNS gpuforest_internal.column_reference
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	PERFORM FROM pg_attribute
	WHERE attrelid = relation AND attname::text = column_name AND attnum > 0 AND NOT attisdropped;
	IF NOT FOUND THEN
		RAISE undefined_column USING
			MESSAGE = format('column "%s" of %s does not exist', column_name, relation),
			HINT = 'Give the name of one column, in its own case and without double quotes.';
	END IF;
	RETURN (SELECT format('%s.%I.%I', relnamespace::regnamespace, relname, column_name)
		FROM pg_class WHERE oid = relation)::column_reference;
END
$$;

CREATE FUNCTION gpuforest_internal.is_hypertable(relation regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'timescaledb') THEN
		RETURN false;
	END IF;
	RETURN EXISTS (
		SELECT FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
		JOIN timescaledb_information.hypertables
			ON hypertable_schema = nspname AND hypertable_name = relname
		WHERE c.oid = relation);
END
$$;

CREATE PROCEDURE gpuforest_internal.check_source(source regclass, track_changes boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	kind "char" := (SELECT relkind FROM pg_class WHERE oid = source AND relpersistence <> 't');
BEGIN
	IF kind IS NULL OR kind NOT IN ('r', 'p', 'v', 'm', 'f') THEN
		RAISE wrong_object_type USING MESSAGE = format('%s cannot be the source of a job', source),
			HINT = 'Give a table or a view that is not temporary.';
	ELSIF track_changes AND kind NOT IN ('r', 'p') THEN
		RAISE wrong_object_type USING
			MESSAGE = format('cannot track changes to %s, which is not an ordinary table', source),
			DETAIL = 'The rows of a view or a foreign table change without firing its triggers.',
			HINT = 'Leave out track_changes. Each run then reads every row.';
	ELSIF track_changes AND citus_kind(source) IS NOT NULL THEN
		RAISE feature_not_supported USING
			MESSAGE = format('cannot track changes to %s, which is a Citus table', source),
			DETAIL = 'Its rows are written on the nodes that hold them, out of the job''s sight.',
			HINT = 'Leave out track_changes. Each run then reads every row.';
	ELSIF track_changes AND is_hypertable(source) THEN
		RAISE feature_not_supported USING
			MESSAGE = format('cannot track changes to %s, which is a hypertable', source),
			DETAIL = 'Its rows are written in chunks, where the job''s trigger records nothing.',
			HINT = 'Leave out track_changes. Each run then reads every row.';
	ELSIF track_changes AND NOT has_table_privilege(source, 'TRIGGER') THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('permission denied to track changes to %s', source),
			HINT = format('Its owner can allow it: GRANT TRIGGER ON %s TO %I;', source,
				current_user);
	END IF;
END
$$;

CREATE PROCEDURE gpuforest_internal.check_arguments(
	job gpuforest_internal.job_state, class_labels text[]
) LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF job.name = '' OR job.name <> job.name::name::text THEN
		RAISE invalid_parameter_value USING
			MESSAGE = format('a job''s name must have 1 to %s bytes',
				current_setting('max_identifier_length')),
			HINT = 'It is also the name of the table of scores.';
	ELSIF job.reasons < 0 THEN
		RAISE invalid_parameter_value USING MESSAGE = 'reasons must not be negative',
			HINT = 'Give the number of reasons to store for each row, or 0 for none.';
	ELSIF job.class IS NOT NULL AND NOT job.is_classifier THEN
		RAISE wrong_object_type USING MESSAGE = format('model "%s" is not a classifier', job.model),
			HINT = 'Leave out the class.';
	ELSIF job.class <> ALL (class_labels) AND job.is_classifier THEN
		RAISE invalid_parameter_value USING
			MESSAGE = format('model "%s" has no class "%s"', job.model, job.class),
			HINT = format('Its first classes are %s.', class_labels[:10]);
	ELSIF (base_type(job.features)).type IN ('text'::regtype, 'varchar'::regtype, 'json'::regtype)
	THEN
		RAISE datatype_mismatch USING
			MESSAGE = format('the features of a job cannot be of type %s',
				(base_type(job.features)).type),
			DETAIL = 'One value that does not parse as features would stop every run.',
			HINT = 'Use an array or jsonb column, or make the source a view that casts this one.';
	ELSIF name_of(job.key) = 'scored_at'
		OR name_of(job.key) = ANY (string_to_array(result_columns(job, ''), ', '))
	THEN
		RAISE duplicate_column USING
			MESSAGE = format('the key of a job cannot be called "%s"', name_of(job.key)),
			DETAIL = 'The table of scores has another column of that name.',
			HINT = 'Make the source a view that renames it.';
	END IF;
END
$$;

-- Creates it where CREATE TABLE would.
CREATE FUNCTION gpuforest_internal.create_scores(job gpuforest_internal.job_state)
RETURNS gpuforest_internal.column_reference
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	own_search_path text := current_setting('search_path');
	schema text;
	scores text;
BEGIN
	PERFORM set_config('search_path', job.caller_search_path, true);
	schema := pg_catalog.current_schema();
	PERFORM pg_catalog.set_config('search_path', own_search_path, true);
	IF schema IS NULL OR starts_with(schema, 'pg_') THEN
		RAISE invalid_schema_name USING
			MESSAGE = 'no schema has been selected to create the table of scores in',
			HINT = 'Put a schema that is not temporary first in search_path.';
	END IF;

	scores := format('%I.%I', schema, job.name);
	IF to_regclass(scores) IS NOT NULL THEN
		RAISE duplicate_table USING MESSAGE = format('relation "%s" already exists', job.name),
			DETAIL = 'A job creates its own table of scores, which stays when the job is dropped.',
			HINT = 'Drop or rename that table, or give the job another name.';
	END IF;
	EXECUTE format(
		'CREATE TABLE %s (%I %s PRIMARY KEY, score float8, model text NOT NULL, problem text,
			scored_at timestamptz NOT NULL %s %s)',
		scores, name_of(job.key), (base_type(job.key)).declaration,
		CASE WHEN job.is_classifier THEN ', class text' END,
		CASE WHEN job.reasons > 0 THEN ', reasons jsonb' END);
	RETURN find_column(scores::regclass, name_of(job.key));
END
$$;

-- Scores the first row, or a row of NULLs, so that an absent feature or a lack of rights is
-- reported now rather than by the first run.
CREATE PROCEDURE gpuforest_internal.try_scoring(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	first_row text := format(
		'(SELECT s.* FROM (SELECT) AS one LEFT JOIN (SELECT %s FROM %s LIMIT 1) AS s ON true)',
		CASE WHEN job.features IS NULL THEN '*'
			ELSE concat_ws(', ', quote_ident(name_of(job.key)),
				quote_ident(nullif(name_of(job.features), name_of(job.key)))) END,
		relation_of(job.key));
BEGIN
	PERFORM run_statement(job, format('SELECT ARRAY[scored::text] FROM (%s) AS scored',
		scoring_query(job, key_sql_of(job), first_row, 'true', with_problems => true)));
END
$$;

CREATE FUNCTION gpuforest_internal.prepare_job(
	name text, model text, source regclass, key text, features text, class text, reasons integer,
	track_changes boolean, class_labels text[], caller_search_path text
) RETURNS gpuforest_internal.job_state
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	job job_state;
BEGIN
	CALL check_source(source, track_changes);
	job.name := name;
	job.key := find_column(source, key);
	job.track_changes := track_changes;
	job.features := CASE WHEN features IS NOT NULL THEN find_column(source, features) END;
	job.model := model;
	job.is_classifier := cardinality(class_labels) > 0;
	job.class := class;
	job.reasons := reasons;
	job.caller_search_path := caller_search_path;
	CALL check_arguments(job, class_labels);

	job.scores := create_scores(job);
	CALL try_scoring(job);
	CALL distribute_like(relation_of(job.scores), source, key);
	RETURN job;
END
$$;
