
-- Since 0.2.0. What is kept about jobs. src/pg/jobs/jobs.c calls the functions of this folder, and
-- is the place to start reading.

-- src/pg/jobs/column_reference.h says why this is not a regclass and a name.
CREATE TYPE gpuforest_internal.column_reference;

CREATE FUNCTION gpuforest_internal.column_reference_in(cstring)
RETURNS gpuforest_internal.column_reference
AS 'MODULE_PATHNAME', 'gpuforest_column_reference_in' LANGUAGE C STABLE STRICT;

CREATE FUNCTION gpuforest_internal.column_reference_out(gpuforest_internal.column_reference)
RETURNS cstring
AS 'MODULE_PATHNAME', 'gpuforest_column_reference_out' LANGUAGE C STABLE STRICT;

CREATE TYPE gpuforest_internal.column_reference (
	INPUT = gpuforest_internal.column_reference_in,
	OUTPUT = gpuforest_internal.column_reference_out,
	INTERNALLENGTH = VARIABLE
);

-- These two give NULL for what has been dropped.
CREATE FUNCTION gpuforest_internal.relation_of(gpuforest_internal.column_reference) RETURNS regclass
AS 'MODULE_PATHNAME', 'gpuforest_referenced_relation' LANGUAGE C STABLE STRICT;

CREATE FUNCTION gpuforest_internal.name_of(gpuforest_internal.column_reference) RETURNS text
AS 'MODULE_PATHNAME', 'gpuforest_referenced_name' LANGUAGE C STABLE STRICT;

-- src/pg/jobs/record_change.c reads the first four columns by number.
CREATE TABLE gpuforest_internal.jobs (
	name text COLLATE "C" PRIMARY KEY,
	scores gpuforest_internal.column_reference NOT NULL, -- the key column of the table of scores
	key gpuforest_internal.column_reference NOT NULL, -- the key column of the source
	track_changes boolean NOT NULL,
	features gpuforest_internal.column_reference, -- NULL for the whole row
	model text NOT NULL,
	is_classifier boolean NOT NULL,
	class text,
	reasons integer NOT NULL,
	created_at timestamptz NOT NULL
);

CREATE TABLE gpuforest_internal.runs (
	job text COLLATE "C",
	run bigint,
	model text,
	run_by text NOT NULL,
	pid integer NOT NULL,
	started_at timestamptz NOT NULL,
	finished_at timestamptz,
	full_pass boolean,
	rows_read bigint NOT NULL DEFAULT 0,
	rows_written bigint NOT NULL DEFAULT 0,
	rows_removed bigint NOT NULL DEFAULT 0,
	rows_with_problems bigint NOT NULL DEFAULT 0,
	outcome text, -- NULL while it runs, and if it had no chance to say how it ended
	error text,
	PRIMARY KEY (job, run)
);

SELECT pg_catalog.pg_extension_config_dump('gpuforest_internal.jobs', '');
SELECT pg_catalog.pg_extension_config_dump('gpuforest_internal.runs', '');

-- The keys that have changed since a run last read them, as text. A run deletes the rows that it
-- can see, so one that commits late waits for the next run. They are logged, because a prepared
-- transaction can commit after a crash.
CREATE TABLE gpuforest_internal.changes (
	job text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL
);

CREATE INDEX changes_by_job ON gpuforest_internal.changes (job);

-- A publication FOR ALL TABLES would otherwise forbid deleting from it.
ALTER TABLE gpuforest_internal.changes REPLICA IDENTITY FULL;

-- A row says that the job's scores are right, but for the keys in changes, so long as
-- fingerprint_of() gives the same value. Without one, a run makes a full pass. It must after a
-- restore, which brings no changes, and after a crash, which empties an unlogged source. So this
-- table is neither dumped nor logged.
CREATE UNLOGGED TABLE gpuforest_internal.baselines (
	job text COLLATE "C" PRIMARY KEY,
	fingerprint bytea NOT NULL
);

-- What each step is given, and returns for the next.
CREATE TYPE gpuforest_internal.job_state AS (
	-- As in the table jobs, but plan_run() changes the model to name@version.
	name text,
	scores gpuforest_internal.column_reference,
	key gpuforest_internal.column_reference,
	track_changes boolean,
	features gpuforest_internal.column_reference,
	model text,
	is_classifier boolean,
	class text,
	reasons integer,

	caller oid,
	caller_search_path text,
	run bigint,
	sees_every_row boolean, -- false if row security applies to the caller
	fingerprint bytea, -- NULL if the recorded changes cannot be relied on
	full_pass boolean,
	last_key text, -- in a full pass, where the previous batch ended
	range_ends text[], -- and where later ones may end
	changed_keys text[], -- otherwise, the keys of this batch
	rows_read bigint,
	rows_written bigint,
	rows_removed bigint,
	rows_with_problems bigint,
	done boolean
);
