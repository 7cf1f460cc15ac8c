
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
