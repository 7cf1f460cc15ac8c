-- Assembled by make: sql/update.sql, which alters the objects of the previous release, and then
-- the objects that this one adds.

\echo Use "ALTER EXTENSION gpuforest UPDATE" to load this file. \quit
-- Since 0.2.0

CREATE FUNCTION gpuforest_try_predict(model text, features "any") RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_try_predict(model text, features text) RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_try_predict(text, "any")
	IS 'gpuforest_predict, but NULL for a row whose values cannot be scored';

CREATE FUNCTION gpuforest_check(model text, features "any") RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 50;
CREATE FUNCTION gpuforest_check(model text, features text) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION gpuforest_check(text, "any")
	IS 'what is amiss with a row''s features, or NULL';

CREATE FUNCTION gpuforest_reasons(
	model text, features "any", top integer DEFAULT 4, class text DEFAULT NULL
) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_reasons(
	model text, features text, top integer DEFAULT 4, class text DEFAULT NULL
) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_reasons(text, "any", integer, text)
	IS 'the largest contributions that raised the score, or one class''s';
-- Since 0.2.0.

CREATE FUNCTION gpuforest_features(model text)
RETURNS TABLE (
	"position" integer,
	name text,
	kind text,
	categories text[],
	if_missing text,
	if_unknown text,
	minimum float8,
	maximum float8
)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE ROWS 100;

COMMENT ON FUNCTION gpuforest_features IS 'what a model expects of each of its features';
-- Since 0.2.0. What users do not name has a schema of its own. Nobody else may create objects
-- there, so functions can have it on their search_path, whatever the extension's schema is called.
CREATE SCHEMA gpuforest_internal;

COMMENT ON SCHEMA gpuforest_internal IS 'the workings of gpuforest''s grants and jobs';
-- Since 0.2.0. Grants on one model.
--
-- They are real privileges, on a "holder": an empty relation that a model gets with its first
-- grant. So the server dumps them, follows renamed roles, and does not let a role be dropped and
-- leave them behind. They are on its column, which GRANT ... ON ALL TABLES and default privileges
-- do not reach. It is a materialized view because that can be made to go with DROP EXTENSION and
-- still be dumped. Its name is random, since everyone can read pg_class.

-- src/pg/catalog/privileges.c reads this by column number.
CREATE TABLE gpuforest_internal.grant_holders (
	name text COLLATE "C" PRIMARY KEY,
	holder text COLLATE "C" NOT NULL
);

SELECT pg_catalog.pg_extension_config_dump('gpuforest_internal.grant_holders', '');

-- NULL if the model has none, or a partial restore has left it out.
CREATE FUNCTION gpuforest_internal.holder_of(model text) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT to_regclass(format('gpuforest_internal.%I', holder))
	FROM grant_holders WHERE name = model
$$;

CREATE PROCEDURE gpuforest_internal.add_grant(model text, role regrole)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	new_holder text := 'grants_' || replace(gen_random_uuid()::text, '-', '');
BEGIN
	IF holder_of(model) IS NULL THEN
		EXECUTE format($create$
			CREATE MATERIALIZED VIEW gpuforest_internal.%1$I AS SELECT true AS score WITH NO DATA;
			ALTER MATERIALIZED VIEW gpuforest_internal.%1$I DEPENDS ON EXTENSION gpuforest
		$create$, new_holder);
		INSERT INTO grant_holders VALUES (model, new_holder)
		ON CONFLICT (name) DO UPDATE SET holder = excluded.holder;
	END IF;
	EXECUTE format('GRANT SELECT (score) ON %s TO %s', holder_of(model), role);
END
$$;

CREATE PROCEDURE gpuforest_internal.remove_grant(model text, role regrole)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF holder_of(model) IS NOT NULL THEN
		EXECUTE format('REVOKE SELECT (score) ON %s FROM %s', holder_of(model), role);
	END IF;
END
$$;

CREATE PROCEDURE gpuforest_internal.drop_grants(model text)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF holder_of(model) IS NOT NULL THEN
		EXECUTE format('DROP MATERIALIZED VIEW %s', holder_of(model));
	END IF;
	DELETE FROM grant_holders WHERE name = model;
END
$$;

CREATE FUNCTION gpuforest_grant(name text, role regrole) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_grant(text, regrole) IS 'let a role score and explain with one model';

CREATE FUNCTION gpuforest_revoke(name text, role regrole) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_revoke(text, regrole) IS 'undo gpuforest_grant';

CREATE VIEW gpuforest_grants WITH (security_barrier) AS
SELECT h.name, privilege.grantee::pg_catalog.regrole AS role
FROM gpuforest_internal.grant_holders AS h
JOIN pg_catalog.pg_class AS c ON c.relname = h.holder::pg_catalog.name
	AND c.relnamespace = 'gpuforest_internal'::pg_catalog.regnamespace::pg_catalog.oid
JOIN pg_catalog.pg_attribute AS a ON a.attrelid = c.oid
CROSS JOIN pg_catalog.aclexplode(a.attacl) AS privilege
WHERE pg_catalog.has_table_privilege('gpuforest_models'::pg_catalog.regclass, 'SELECT')
	OR pg_catalog.pg_has_role(privilege.grantee, 'USAGE');

COMMENT ON VIEW gpuforest_grants IS 'which roles have been granted which single models';
-- Since 0.2.0. Scoring by digest. It is IMMUTABLE for the sake of Citus and postgres_fdw, which
-- send no other kind of function to a shard in every kind of statement.

CREATE FUNCTION gpuforest_digest(model text) RETURNS bytea
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION gpuforest_digest(text)
	IS 'the digest of the version that a model argument means';

CREATE FUNCTION gpuforest_predict_pinned(digest bytea, features "any") RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_predict_pinned(digest bytea, features text) RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_predict_pinned(bytea, "any")
	IS 'gpuforest_predict, with the version that has this digest';

-- The server would also accept it in a table's definition. But a restore fills and indexes tables
-- in an order that ignores the models, and would fail, as would every write and ANALYZE once the
-- version was dropped. So this trigger refuses that. Unlike a hook, it needs no library loaded.
--
-- It follows calls through users' functions. The server records no dependencies for a body that is
-- a string, so there each word before a parenthesis counts as a call of all functions of that name.
-- It objects only to what the command itself has made or changed, and so never holds up others.
CREATE FUNCTION gpuforest_internal.refuse_stored_scores() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
	culprit text;
BEGIN
	WITH RECURSIVE changed AS (
		SELECT classid, objid FROM pg_event_trigger_ddl_commands()
	), suspects (classid, objid, is_changed) AS (
		SELECT classid, objid, true FROM changed
		UNION
		SELECT part.*, true FROM changed AS c, LATERAL (
			SELECT classid, objid FROM pg_depend
			WHERE refclassid = c.classid AND refobjid = c.objid AND deptype IN ('a', 'i') OFFSET 0
		) AS part
		UNION
		-- A function that is replaced or renamed may be in use anywhere.
		SELECT classid, objid, false FROM pg_depend
		WHERE tg_tag ~ 'FUNCTION|ROUTINE'
			AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
	), reached (from_class, from_object, classid, objid, is_changed) AS (
		-- pg_class stands for indexes and partition keys.
		SELECT classid, objid, classid, objid, is_changed FROM suspects
		WHERE classid IN ('pg_class'::regclass, 'pg_constraint'::regclass,
				'pg_statistic_ext'::regclass)
			OR classid = 'pg_attrdef'::regclass AND (
				SELECT attgenerated <> ''
				FROM pg_attrdef AS d JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
				WHERE d.oid = objid)
		UNION
		SELECT from_class, from_object, callee.*,
			is_changed OR (callee.refclassid, callee.refobjid) IN (TABLE changed)
		FROM reached AS r, LATERAL (
			SELECT refclassid, refobjid FROM pg_depend
			WHERE classid = r.classid AND objid = r.objid
				AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
			UNION
			SELECT r.classid, unnest(ARRAY(
				SELECT oid FROM pg_proc WHERE proname = coalesce(word[1], lower(word[2]))::name))
			FROM pg_proc, regexp_matches(prosrc, '(?:"([^"]+)"|([\w$]+))\s*\(', 'g') AS word
			WHERE r.classid = 'pg_proc'::regclass AND oid = r.objid
		) AS callee
	)
	SELECT CASE WHEN from_class = 'pg_attrdef'::regclass
		THEN (SELECT pg_describe_object('pg_class'::regclass, adrelid, adnum)
			FROM pg_attrdef WHERE oid = from_object)
		ELSE pg_describe_object(from_class, from_object, 0) END
	INTO culprit
	FROM reached
	WHERE is_changed AND classid = 'pg_proc'::regclass
		AND (SELECT prosrc = 'gpuforest_predict_pinned' FROM pg_proc WHERE oid = objid);

	IF FOUND THEN
		RAISE feature_not_supported USING
			MESSAGE = format('%s cannot use gpuforest_predict_pinned()', culprit),
			DETAIL = 'A restore may need it before the models are there, and a version can be dropped.',
			HINT = 'Keep scores in an ordinary column, with a trigger or gpuforest_create_job().';
	END IF;
END
$$;

CREATE EVENT TRIGGER gpuforest_refuse_stored_scores ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE FOREIGN TABLE', 'ALTER FOREIGN TABLE',
	'CREATE INDEX', 'CREATE STATISTICS', 'CREATE DOMAIN', 'ALTER DOMAIN', 'CREATE SCHEMA',
	'CREATE FUNCTION', 'ALTER FUNCTION', 'ALTER ROUTINE')
EXECUTE FUNCTION gpuforest_internal.refuse_stored_scores();

ALTER EVENT TRIGGER gpuforest_refuse_stored_scores ENABLE ALWAYS;
-- Since 0.2.0. Citus. src/pg/citus/copies.c is the other half, and the place to start reading.
-- Until gpuforest_distribute() makes them reference tables, these four stay empty and unread. They
-- are not dumped. Only tables of the install script are there when Citus sets up a new node.

-- As gpuforest_stored_versions begins, and then the model's row of grant_holders.
CREATE TABLE gpuforest_internal.copied_versions (
	name text COLLATE "C",
	version integer,
	active boolean NOT NULL,
	digest bytea NOT NULL,
	stored_size bigint NOT NULL,
	head_size bigint NOT NULL,
	file_size bigint NOT NULL,
	holder text NOT NULL, -- empty if it has none
	PRIMARY KEY (name, version)
);

CREATE UNIQUE INDEX copied_versions_active ON gpuforest_internal.copied_versions (name)
	WHERE active;

CREATE TABLE gpuforest_internal.copied_forests (
	LIKE gpuforest_stored_forests INCLUDING STORAGE,
	PRIMARY KEY (name, version, chunk)
) WITH (toast_tuple_target = 8160);

-- Citus passes on neither privileges on a view nor materialized views, but it does policies, and
-- their lists of roles follow renames and DROP OWNED as privileges do. So this table has no rows,
-- but a policy named after each holder, and "all_models" for SELECT on gpuforest_models.
CREATE TABLE gpuforest_internal.copied_grants (nothing boolean PRIMARY KEY);

-- Each row is deleted as soon as it is inserted, so only a dirty read ever finds one.
CREATE TABLE gpuforest_internal.uncommitted_changes (
	name text COLLATE "C",
	session bigint, -- as citus_backend_gpid() gives it
	PRIMARY KEY (name, session)
);

-- What the first three should hold.
CREATE VIEW gpuforest_internal.versions_to_copy AS
SELECT name, version, active, digest, stored_size, head_size, file_size,
	coalesce(holder, '') AS holder
FROM gpuforest_stored_versions LEFT JOIN gpuforest_internal.grant_holders USING (name);

CREATE VIEW gpuforest_internal.forests_to_copy AS
SELECT name, version, chunk, data FROM gpuforest_stored_forests;

CREATE VIEW gpuforest_internal.grants_to_copy AS
SELECT policy, pg_catalog.array_agg(DISTINCT grantee) AS roles
FROM (
	SELECT 'all_models'::pg_catalog.name, coalesce(relacl, pg_catalog.acldefault('r', relowner))
	FROM pg_catalog.pg_class WHERE oid = 'gpuforest_models'::pg_catalog.regclass::pg_catalog.oid
	UNION ALL
	SELECT relname, attacl
	FROM gpuforest_internal.grant_holders
	JOIN pg_catalog.pg_class AS c ON relname = holder::pg_catalog.name
		AND relnamespace = 'gpuforest_internal'::pg_catalog.regnamespace::pg_catalog.oid
	JOIN pg_catalog.pg_attribute ON attrelid = c.oid
) AS lists (policy, acl), pg_catalog.aclexplode(acl)
WHERE privilege_type = 'SELECT'
GROUP BY policy;

CREATE FUNCTION gpuforest_internal.has_citus() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL
$$;

-- Has a row on a Citus node that was updated from 0.1.0 with models of its own. Such a node goes on
-- using them until gpuforest_distribute() is run.
CREATE TABLE gpuforest_internal.own_models (in_use boolean PRIMARY KEY);

INSERT INTO gpuforest_internal.own_models
SELECT true WHERE gpuforest_internal.has_citus() AND EXISTS (SELECT FROM gpuforest_stored_versions);

-- 'reference', 'other', or NULL if Citus does not manage the table.
CREATE FUNCTION gpuforest_internal.citus_kind(relation regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF NOT has_citus() THEN
		RETURN NULL;
	END IF;
	RETURN (SELECT CASE WHEN partmethod = 'n' AND repmodel = 't' THEN 'reference' ELSE 'other' END
		FROM pg_dist_partition WHERE logicalrelid = relation);
END
$$;

-- The policies on copied_grants that are wrong, and whom each should list: NULL if it should go.
CREATE FUNCTION gpuforest_internal.stale_policies() RETURNS TABLE (policy name, roles oid[])
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT coalesce(policy, polname), roles
	-- A policy for PUBLIC can list no one else.
	FROM (SELECT policy, CASE WHEN 0 = ANY (roles) THEN '{0}' ELSE roles END AS roles
		FROM grants_to_copy) AS grants
	FULL JOIN (SELECT * FROM pg_policy WHERE polrelid = 'copied_grants'::regclass) AS policies
		ON polname = policy
	WHERE roles IS DISTINCT FROM polroles
$$;

CREATE PROCEDURE gpuforest_internal.copy_grants()
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp
SET client_min_messages = warning AS $$
DECLARE
	policy_name name;
	wanted oid[];
BEGIN
	-- Wait for other changes, as gpf_citus_await_turn() does, but only if there is work to do.
	IF NOT EXISTS (SELECT FROM stale_policies()) THEN
		RETURN;
	END IF;
	LOCK TABLE grant_holders IN SHARE UPDATE EXCLUSIVE MODE;

	FOR policy_name, wanted IN SELECT * FROM stale_policies() LOOP
		-- A node that was added later has the policies on its shard alone.
		EXECUTE format('DROP POLICY IF EXISTS %I ON gpuforest_internal.copied_grants', policy_name);
		CONTINUE WHEN wanted IS NULL;
		EXECUTE format('CREATE POLICY %I ON gpuforest_internal.copied_grants TO %s', policy_name,
			(SELECT string_agg(CASE WHEN role = 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ')
			FROM unnest(wanted) AS role));
	END LOOP;
END
$$;

-- Whoever may pass on a privilege need not own copied_grants.
CREATE FUNCTION gpuforest_internal.copy_grants_after_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF citus_kind('copied_grants') IS NOT NULL THEN
		CALL copy_grants();
	END IF;
END
$$;

-- Makes the copies of one model match it. A version's forest never changes, so it is sent once.
CREATE PROCEDURE gpuforest_internal.copy_model(model text)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	this_session bigint := citus_backend_gpid();
	stored integer[] := ARRAY(SELECT version FROM versions_to_copy WHERE name = model);
	copied integer[];
BEGIN
	INSERT INTO uncommitted_changes VALUES (model, this_session);
	DELETE FROM uncommitted_changes WHERE name = model;

	SELECT coalesce(array_agg(version), '{}') INTO copied FROM copied_versions WHERE name = model;
	DELETE FROM copied_versions WHERE name = model;
	INSERT INTO copied_versions SELECT * FROM versions_to_copy WHERE name = model;
	IF NOT copied <@ stored THEN
		DELETE FROM copied_forests WHERE name = model AND version <> ALL (stored);
	END IF;
	IF NOT stored <@ copied THEN
		INSERT INTO copied_forests SELECT * FROM forests_to_copy
		WHERE name = model AND version <> ALL (copied);
	END IF;
	CALL copy_grants();
END
$$;

-- Checks that the models may be distributed or undistributed now, and holds off changes to them.
-- Returns the tables of copies.
CREATE FUNCTION gpuforest_internal.lock_copies() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
		RAISE insufficient_privilege USING
			MESSAGE = 'permission denied to distribute or undistribute gpuforest models',
			HINT = 'Ask a superuser.';
	ELSIF NOT has_citus() THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database does not have Citus',
			HINT = 'Models need distributing only after CREATE EXTENSION citus.';
	END IF;
	IF (SELECT groupid <> 0 FROM pg_dist_local_group) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'cannot distribute or undistribute gpuforest models on a Citus worker',
			HINT = 'Connect to the coordinator.';
	ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
		RAISE invalid_transaction_state USING
			MESSAGE = 'gpuforest models can be distributed or undistributed only at READ COMMITTED',
			DETAIL = 'An older snapshot could miss a change to a model.',
			HINT = 'Start with BEGIN ISOLATION LEVEL READ COMMITTED.';
	END IF;
	EXECUTE format('LOCK TABLE %s.gpuforest_stored_names IN EXCLUSIVE MODE',
		(SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'gpuforest'));
	RETURN ARRAY(SELECT 'gpuforest_internal.' ||
		unnest('{copied_versions, copied_forests, copied_grants, uncommitted_changes}'::text[]));
END
$$;

CREATE FUNCTION gpuforest_distribute() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp
SET client_min_messages = warning AS $$
DECLARE
	copy regclass;
	model text;
BEGIN
	FOREACH copy IN ARRAY lock_copies() LOOP
		IF citus_kind(copy) IS NULL THEN
			PERFORM create_reference_table(copy);
		END IF;
	END LOOP;
	PERFORM replicate_reference_tables('block_writes');

	-- As a member of the extension, the trigger goes when that does, and stays out of dumps.
	IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'gpuforest_copy_grants') THEN
		CREATE EVENT TRIGGER gpuforest_copy_grants ON ddl_command_end
		WHEN TAG IN ('GRANT', 'REVOKE', 'DROP OWNED', 'ALTER VIEW', 'ALTER TABLE')
		EXECUTE FUNCTION copy_grants_after_ddl();
		ALTER EVENT TRIGGER gpuforest_copy_grants ENABLE ALWAYS;
		ALTER EXTENSION gpuforest ADD EVENT TRIGGER gpuforest_copy_grants;
	END IF;

	DELETE FROM copied_versions;
	DELETE FROM copied_forests;
	FOR model IN SELECT DISTINCT name FROM versions_to_copy LOOP
		CALL copy_model(model);
	END LOOP;
	CALL copy_grants();
END
$$;

COMMENT ON FUNCTION gpuforest_distribute IS 'keep every model and grant on every Citus node';

CREATE FUNCTION gpuforest_undistribute() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp
SET client_min_messages = warning AS $$
DECLARE
	copies text[] := lock_copies();
	copy text;
	policy name;
	failure text;
BEGIN
	-- The workers' own models are out of date by now, and must not come back into use.
	DELETE FROM own_models;
	SELECT format('%s:%s: %s', nodename, nodeport, result) INTO failure
	FROM run_command_on_workers('DELETE FROM gpuforest_internal.own_models') WHERE NOT success;
	IF FOUND THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'could not undistribute gpuforest models on every Citus worker',
			DETAIL = failure, HINT = 'Try again when that worker is up.';
	END IF;

	IF EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'gpuforest_copy_grants') THEN
		ALTER EXTENSION gpuforest DROP EVENT TRIGGER gpuforest_copy_grants;
		DROP EVENT TRIGGER gpuforest_copy_grants;
	END IF;
	FOR policy IN SELECT polname FROM pg_policy WHERE polrelid = 'copied_grants'::regclass LOOP
		EXECUTE format('DROP POLICY IF EXISTS %I ON gpuforest_internal.copied_grants', policy);
	END LOOP;

	-- Citus replaces a table to undistribute it, which it cannot do to a member of an extension.
	FOREACH copy IN ARRAY copies LOOP
		CONTINUE WHEN citus_kind(copy::regclass) IS NULL;
		EXECUTE format('DELETE FROM %s', copy);
		EXECUTE format('ALTER EXTENSION gpuforest DROP TABLE %s', copy);
		PERFORM undistribute_table(copy::regclass);
		EXECUTE format('ALTER EXTENSION gpuforest ADD TABLE %s', copy);
	END LOOP;
END
$$;

COMMENT ON FUNCTION gpuforest_undistribute IS 'undo gpuforest_distribute';

-- How a subquery's row keeps its names on the way to a worker: src/pg/citus/sent_rows.c.
CREATE FUNCTION gpuforest_internal.sent_rows_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'gpuforest_sent_rows_support' LANGUAGE C STRICT;

CREATE FUNCTION gpuforest_internal.named_row(record, names text[]) RETURNS record
	AS 'MODULE_PATHNAME', 'gpuforest_named_row' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE
	SUPPORT gpuforest_internal.sent_rows_support;

ALTER FUNCTION gpuforest_check(text, "any") SUPPORT gpuforest_internal.sent_rows_support;
ALTER FUNCTION gpuforest_check(text, text) SUPPORT gpuforest_internal.sent_rows_support;

-- Jobs. Without Citus, these do nothing special.

-- Citus cannot run a job's statements if they read its tables and write an ordinary one. The scores
-- lie beside their rows if the key is the source's distribution column.
CREATE PROCEDURE gpuforest_internal.distribute_like(scores regclass, source regclass, key text)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp
SET client_min_messages = warning AS $$
DECLARE
	is_reference boolean; -- NULL if the source reads no table of Citus's
BEGIN
	IF NOT has_citus() OR citus_kind(scores) IS NOT NULL THEN
		RETURN;
	END IF;

	WITH RECURSIVE beneath (oid) AS (
		SELECT source::oid
		UNION
		SELECT refobjid FROM beneath JOIN pg_class USING (oid)
		JOIN pg_rewrite AS r ON ev_class = beneath.oid AND relkind = 'v'
		JOIN pg_depend ON classid = r.tableoid AND objid = r.oid AND refclassid = pg_class.tableoid
	)
	SELECT bool_and(citus_kind(oid) = 'reference') INTO is_reference FROM beneath;

	IF is_reference IS NOT NULL AND citus_kind('copied_versions') IS NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot score %s in a job until the models are distributed', source),
			DETAIL = 'The version that the job records might be another model on a Citus worker.',
			HINT = 'As a superuser, run: SELECT gpuforest_distribute();';
	ELSIF is_reference THEN
		PERFORM create_reference_table(scores);
	ELSIF NOT is_reference THEN
		PERFORM create_distributed_table(scores, key, colocate_with => coalesce((
			SELECT source::text FROM pg_dist_partition
			JOIN pg_attribute ON attrelid = source AND attname = key::name
			JOIN pg_type ON pg_type.oid = atttypid AND typtype <> 'd'
			WHERE logicalrelid = source AND partmethod = 'h'
				AND column_to_column_name(source, partkey) = key), 'default'));
	END IF;
END
$$;

-- As pg_relation_size(), wherever the rows are.
CREATE FUNCTION gpuforest_internal.size_of(relation regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	IF citus_kind(relation) IS NULL THEN
		RETURN pg_relation_size(relation);
	END IF;
	RETURN citus_relation_size(relation);
END
$$;

-- Citus gives each of its tables a trigger of its own.
CREATE FUNCTION gpuforest_internal.is_citus_trigger(function oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT function IS NOT DISTINCT FROM to_regprocedure('pg_catalog.citus_truncate_trigger()')::oid
$$;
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
-- Since 0.2.0. A scheduler may run every job as a superuser. That must neither run what an ordinary
-- role has written, nor hand that role scores that it could not have made itself.

CREATE FUNCTION gpuforest_internal.is_superuser(role oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT rolsuper FROM pg_roles WHERE oid = role
$$;

-- The owner of the table of scores, if the caller is a superuser and the owner is not. Else NULL.
CREATE FUNCTION gpuforest_internal.ordinary_owner(job gpuforest_internal.job_state) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT relowner FROM pg_class
	WHERE oid = relation_of(job.scores) AND is_superuser(job.caller) AND NOT is_superuser(relowner)
$$;

CREATE PROCEDURE gpuforest_internal.refuse_superuser(job gpuforest_internal.job_state, reason text)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	RAISE insufficient_privilege USING
		MESSAGE = format('a superuser cannot run job "%s", which belongs to role %s', job.name,
			ordinary_owner(job)::regrole),
		DETAIL = reason,
		HINT = 'Run it from a connection of that role.';
END
$$;

-- The table of scores is locked, so nothing can be added to it before the batch ends.
CREATE PROCEDURE gpuforest_internal.check_no_untrusted_code(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	scores pg_class := (SELECT c FROM pg_class AS c WHERE oid = relation_of(job.scores));
BEGIN
	IF ordinary_owner(job) IS NULL THEN
		RETURN;
	ELSIF (SELECT relkind IN ('v', 'f') FROM pg_class WHERE oid = relation_of(job.key)) THEN
		CALL refuse_superuser(job,
			'Its source is a view or a foreign table, which may show a superuser more.');
	ELSIF scores.relchecks > 0 OR scores.relhasrules
		OR EXISTS (SELECT FROM pg_inherits WHERE scores.oid IN (inhrelid, inhparent))
		OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = scores.oid AND NOT is_citus_trigger(tgfoid))
		OR EXISTS (SELECT FROM pg_attrdef WHERE adrelid = scores.oid)
		OR EXISTS (SELECT FROM pg_index
			WHERE indrelid = scores.oid AND coalesce(indexprs, indpred) IS NOT NULL)
		OR EXISTS (SELECT FROM pg_statistic_ext
			WHERE stxrelid = scores.oid AND stxexprs IS NOT NULL)
		OR EXISTS (SELECT FROM pg_type WHERE NOT is_superuser(typowner) AND oid = ANY (
			ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = scores.oid)
			|| (base_type(job.key)).type::oid))
	THEN
		CALL refuse_superuser(job, 'Its table of scores has triggers, rules, checks, defaults, '
			'expressions, types, a parent or a child, whose code would run as a superuser.');
	END IF;
END
$$;

CREATE PROCEDURE gpuforest_internal.check_owner_may_read(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	owner oid := ordinary_owner(job);
	source pg_class := (SELECT c FROM pg_class AS c WHERE oid = relation_of(job.key));
	models text := (SELECT extnamespace::regnamespace || '.gpuforest_models'
		FROM pg_extension WHERE extname = 'gpuforest');
BEGIN
	IF owner IS NULL THEN
		RETURN;
	ELSIF NOT has_table_privilege(owner, models, 'SELECT') AND has_any_column_privilege(
		owner, holder_of(split_part(job.model, '@', 1)), 'SELECT') IS NOT TRUE
	THEN
		CALL refuse_superuser(job, 'That role may not use its model.');
	ELSIF EXISTS (SELECT FROM pg_attribute
		WHERE attrelid = source.oid AND attnum > 0
			AND (job.features IS NULL OR attname IN (name_of(job.key), name_of(job.features)))
			AND NOT has_column_privilege(owner, attrelid, attnum, 'SELECT'))
	THEN
		CALL refuse_superuser(job, 'That role may not read its source.');
	ELSIF source.relrowsecurity AND NOT (SELECT rolbypassrls FROM pg_roles WHERE oid = owner)
		AND (source.relforcerowsecurity OR NOT pg_has_role(owner, source.relowner, 'USAGE'))
	THEN
		CALL refuse_superuser(job, 'Row security on its source applies to that role.');
	END IF;
END
$$;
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
-- Since 0.2.0. Jobs, as users see them.

CREATE FUNCTION gpuforest_create_job(
	name text,
	model text,
	source regclass,
	key text,
	features text DEFAULT NULL,
	class text DEFAULT NULL,
	reasons integer DEFAULT 0,
	track_changes boolean DEFAULT false
) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_create_job IS 'create a table of scores, and a job that fills it';

CREATE PROCEDURE gpuforest_run_job(name text)
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON PROCEDURE gpuforest_run_job IS 'bring a job''s table of scores up to date';

CREATE FUNCTION gpuforest_drop_job(name text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_drop_job IS 'forget a job and remove its triggers; the scores stay';

-- A job names a model. So without its table of scores, only those who see all models may see it.
CREATE VIEW gpuforest_jobs WITH (security_barrier) AS
SELECT name, model, gpuforest_internal.relation_of(key) AS source,
	gpuforest_internal.name_of(key) AS key, gpuforest_internal.name_of(features) AS features,
	class, reasons, track_changes, gpuforest_internal.relation_of(scores) AS scores, created_at
FROM (SELECT * FROM gpuforest_internal.jobs) AS jobs
WHERE pg_catalog.has_table_privilege(
	coalesce(gpuforest_internal.relation_of(scores), 'gpuforest_models')::pg_catalog.oid, 'SELECT');

COMMENT ON VIEW gpuforest_jobs IS 'the jobs that keep tables of scores up to date';

-- A run that has recorded no outcome is still going only if its process holds the job's lock.
CREATE VIEW gpuforest_job_runs WITH (security_barrier) AS
SELECT r.job, r.run, r.model, r.started_at, r.finished_at, r.rows_read, r.rows_written,
	r.rows_removed, r.rows_with_problems,
	CASE WHEN r.outcome IS NOT NULL THEN r.outcome
		WHEN EXISTS (SELECT FROM pg_catalog.pg_locks AS l WHERE l.locktype = 'object'
			AND l.objid = j.scores::pg_catalog.oid AND l.pid = r.pid AND l.granted) THEN 'running'
		ELSE 'interrupted' END AS outcome,
	r.error, r.full_pass, r.run_by, r.pid
FROM gpuforest_internal.runs AS r JOIN gpuforest_jobs AS j ON j.name = r.job
ORDER BY r.job, r.run;

COMMENT ON VIEW gpuforest_job_runs IS 'the progress and outcome of each job''s recent runs';
-- Since 0.2.0. The privileges on the internal schema and on the views over it. This file comes
-- last, and starts by undoing ALTER DEFAULT PRIVILEGES, which is meant for ordinary objects.
DO $$
DECLARE
	target record;
BEGIN
	FOR target IN
		SELECT DISTINCT object, CASE WHEN a.grantee = 0::pg_catalog.oid THEN 'PUBLIC'
			ELSE a.grantee::pg_catalog.regrole::text END AS grantee
		FROM (
			SELECT 'SCHEMA gpuforest_internal', nspacl, nspowner
			FROM pg_catalog.pg_namespace WHERE nspname = 'gpuforest_internal'
			UNION ALL
			SELECT oid::pg_catalog.regclass::text, relacl, relowner
			FROM pg_catalog.pg_class
			WHERE relnamespace = 'gpuforest_internal'::pg_catalog.regnamespace::pg_catalog.oid
				OR oid = ANY ('{gpuforest_grants, gpuforest_jobs, gpuforest_job_runs}'
					::pg_catalog.regclass[]::pg_catalog.oid[])
		) AS objects (object, acl, owner), pg_catalog.aclexplode(acl) AS a
		WHERE a.grantee <> owner
	LOOP
		EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM %s', target.object, target.grantee);
	END LOOP;
END
$$;

-- None that can be called directly is SECURITY DEFINER, so doing that gains a role nothing.
GRANT USAGE ON SCHEMA gpuforest_internal TO PUBLIC;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA gpuforest_internal TO PUBLIC;

GRANT SELECT ON gpuforest_grants, gpuforest_jobs, gpuforest_job_runs TO PUBLIC;
