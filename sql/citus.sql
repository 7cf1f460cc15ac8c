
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
