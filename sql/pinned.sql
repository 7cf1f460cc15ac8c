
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
