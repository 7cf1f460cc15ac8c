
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
