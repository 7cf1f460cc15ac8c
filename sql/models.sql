
-- Models. Only the functions below write these tables, and src/pg/catalog/catalog.c reads them by
-- column number, so an upgrade may add columns only at the end. They have no foreign keys, because
-- a parallel pg_restore fills an extension's tables in any order.

-- A row outlives its model, so that version numbers are never reused. Every change to a model
-- updates this row first, which makes concurrent changes take turns.
CREATE TABLE gpuforest_stored_names (
	name text COLLATE "C" PRIMARY KEY,
	last_version integer NOT NULL
);

CREATE TABLE gpuforest_stored_versions (
	name text COLLATE "C",
	version integer,
	active boolean NOT NULL,
	digest bytea NOT NULL,
	stored_size bigint NOT NULL,
	head_size bigint NOT NULL,
	file_size bigint NOT NULL,
	library text NOT NULL,
	task text NOT NULL,
	trees integer NOT NULL,
	nodes integer NOT NULL,
	depth integer NOT NULL,
	features integer NOT NULL,
	feature_names text[],
	class_labels text[],
	options jsonb NOT NULL,
	comment text,
	loaded_by text NOT NULL,
	loaded_at timestamptz NOT NULL,
	PRIMARY KEY (name, version)
);

CREATE UNIQUE INDEX gpuforest_stored_versions_active ON gpuforest_stored_versions (name)
	WHERE active;

-- The encoded forest. Every new connection reads it, so a chunk fills one page, uncompressed, and
-- is copied straight out of the buffer pool.
CREATE TABLE gpuforest_stored_forests (
	name text COLLATE "C",
	version integer,
	chunk integer,
	data bytea NOT NULL,
	PRIMARY KEY (name, version, chunk)
) WITH (toast_tuple_target = 8160);

ALTER TABLE gpuforest_stored_forests ALTER data SET STORAGE EXTERNAL;

-- The file as it was loaded, in chunks because pg_dump cannot copy a value over 512 MB.
CREATE TABLE gpuforest_stored_files (
	name text COLLATE "C",
	version integer,
	chunk integer,
	data bytea NOT NULL,
	PRIMARY KEY (name, version, chunk)
);

-- The default compression would take most of the time of loading a large file.
DO $$
BEGIN
	ALTER TABLE gpuforest_stored_files ALTER data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
	ALTER TABLE gpuforest_stored_files ALTER data SET STORAGE EXTERNAL;
END
$$;

-- returns_to is the step that a rollback goes back to, so from the last row it links a stack.
CREATE TABLE gpuforest_stored_activations (
	name text COLLATE "C",
	step integer,
	version integer NOT NULL,
	returns_to integer,
	action text NOT NULL,
	forced boolean NOT NULL,
	activated_by text NOT NULL,
	activated_at timestamptz NOT NULL,
	PRIMARY KEY (name, step)
);

SELECT pg_catalog.pg_extension_config_dump('gpuforest_stored_names', '');
SELECT pg_catalog.pg_extension_config_dump('gpuforest_stored_versions', '');
SELECT pg_catalog.pg_extension_config_dump('gpuforest_stored_forests', '');
SELECT pg_catalog.pg_extension_config_dump('gpuforest_stored_files', '');
SELECT pg_catalog.pg_extension_config_dump('gpuforest_stored_activations', '');

-- SELECT on this view is the right to use models, and INSERT the right to manage them. The
-- subquery keeps the view from being updatable, so that no grant on it can write the table.
CREATE VIEW gpuforest_models AS
SELECT name, version, active, library, task, trees, nodes, depth, features, feature_names,
	class_labels, options, file_size AS size, digest, comment, loaded_by, loaded_at
FROM (SELECT * FROM gpuforest_stored_versions) AS versions;

COMMENT ON VIEW gpuforest_models IS
	'one row for each version of a model; grant SELECT to allow scoring, INSERT to allow managing';

-- Readable by whoever may read gpuforest_models, so that one grant is enough.
CREATE VIEW gpuforest_activations WITH (security_barrier) AS
SELECT name, step, version, action, forced, activated_by, activated_at
FROM (SELECT * FROM gpuforest_stored_activations) AS activations
WHERE pg_catalog.has_table_privilege('gpuforest_models'::pg_catalog.regclass, 'SELECT')
ORDER BY name, step;

COMMENT ON VIEW gpuforest_activations IS 'who activated which version of a model, and when';

-- ALTER DEFAULT PRIVILEGES is meant for a schema's ordinary tables. It must not hand out models.
DO $$
DECLARE
	target record;
BEGIN
	FOR target IN
		SELECT DISTINCT c.oid::pg_catalog.regclass AS relation,
			CASE WHEN a.grantee = 0::pg_catalog.oid THEN 'PUBLIC'
				ELSE a.grantee::pg_catalog.regrole::text END AS grantee
		FROM pg_catalog.pg_class AS c, pg_catalog.aclexplode(c.relacl) AS a
		WHERE a.grantee <> c.relowner AND c.oid = ANY (
			'{gpuforest_stored_names, gpuforest_stored_versions, gpuforest_stored_forests,
			  gpuforest_stored_files, gpuforest_stored_activations, gpuforest_models,
			  gpuforest_activations}'::pg_catalog.regclass[]::pg_catalog.oid[])
	LOOP
		EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM %s', target.relation, target.grantee);
	END LOOP;
END
$$;

GRANT SELECT ON gpuforest_activations TO PUBLIC;

-- One gpuforest_load for each type that a file may arrive in. An untyped literal is text.
DO $$
DECLARE
	model_type text;
BEGIN
	FOREACH model_type IN ARRAY ARRAY['bytea', 'text', 'json', 'jsonb'] LOOP
		EXECUTE pg_catalog.format($create$
			CREATE FUNCTION gpuforest_load(
				name text,
				model %1$s,
				activate boolean DEFAULT true,
				force boolean DEFAULT false,
				feature_names text[] DEFAULT NULL,
				class_labels text[] DEFAULT NULL,
				missing float8 DEFAULT NULL,
				trees text DEFAULT NULL,
				input_precision text DEFAULT NULL,
				voting text DEFAULT NULL,
				unknown_category text DEFAULT NULL,
				array_categories text DEFAULT NULL,
				comment text DEFAULT NULL
			) RETURNS integer
			AS 'MODULE_PATHNAME', 'gpuforest_load_%1$s' LANGUAGE C;

			COMMENT ON FUNCTION gpuforest_load(text, %1$s, boolean, boolean, text[], text[], float8,
				text, text, text, text, text, text) IS 'store a model file as the next version of a name'
		$create$, model_type);
	END LOOP;
END
$$;

CREATE FUNCTION gpuforest_activate(name text, version integer, force boolean DEFAULT false)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_activate IS 'choose the version that the bare name means';

CREATE FUNCTION gpuforest_rollback(name text) RETURNS integer
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_rollback IS 'return to the version that was active before';

CREATE FUNCTION gpuforest_drop(name text) RETURNS void
AS 'MODULE_PATHNAME', 'gpuforest_drop_model' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_drop(text) IS 'drop every version of a model';

CREATE FUNCTION gpuforest_drop(name text, version integer) RETURNS void
AS 'MODULE_PATHNAME', 'gpuforest_drop_version' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_drop(text, integer) IS 'drop one inactive version of a model';

CREATE FUNCTION gpuforest_resolve(model text) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;

COMMENT ON FUNCTION gpuforest_resolve IS 'the name@version that a model argument means';

CREATE FUNCTION gpuforest_export(model text) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;

COMMENT ON FUNCTION gpuforest_export IS 'the file that a model was loaded from';
