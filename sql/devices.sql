
-- Devices and the cache.

CREATE FUNCTION gpuforest_list_devices(
	OUT gpu_number integer,
	OUT name text,
	OUT compute_capability text,
	OUT multiprocessors integer,
	OUT memory_bytes bigint,
	OUT chosen boolean,
	OUT backends integer,
	OUT own_context boolean,
	OUT worker_pid integer,
	OUT problem text
) RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C ROWS 1;

COMMENT ON FUNCTION gpuforest_list_devices IS 'the rows of gpuforest_devices';

CREATE VIEW gpuforest_devices AS SELECT * FROM gpuforest_list_devices();

COMMENT ON VIEW gpuforest_devices IS 'the GPUs and who uses them, or why there are none';

GRANT SELECT ON gpuforest_devices TO PUBLIC;

-- The worker's cache serves every database. So a caller learns only about the digests that it
-- already knows, unless it may read all statistics.
CREATE FUNCTION gpuforest_list_cache(
	known bytea[],
	OUT held_by text,
	OUT digest bytea,
	OUT host_bytes bigint,
	OUT gpu_bytes bigint,
	OUT uses bigint,
	OUT last_used timestamptz
) RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT ROWS 10;

COMMENT ON FUNCTION gpuforest_list_cache IS 'the rows of gpuforest_cache';

CREATE VIEW gpuforest_cache WITH (security_barrier) AS
SELECT m.name, m.version, c.held_by, c.host_bytes, c.gpu_bytes, c.uses, c.last_used, c.digest
FROM gpuforest_list_cache(ARRAY(SELECT digest FROM gpuforest_models)) AS c
LEFT JOIN gpuforest_models AS m ON m.digest OPERATOR(pg_catalog.=) c.digest
WHERE pg_catalog.has_table_privilege('gpuforest_models'::pg_catalog.regclass, 'SELECT');

COMMENT ON VIEW gpuforest_cache IS 'the models that this connection and the GPU worker keep ready';

GRANT SELECT ON gpuforest_cache TO PUBLIC;

CREATE FUNCTION gpuforest_prewarm(model text) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

COMMENT ON FUNCTION gpuforest_prewarm IS 'pay a model''s start-up cost now; says where it is ready';

CREATE FUNCTION gpuforest_cache_reset() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION gpuforest_cache_reset IS 'give back the memory of cached models';
