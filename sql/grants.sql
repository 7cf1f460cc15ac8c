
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
