
-- Since 0.2.0. What users do not name has a schema of its own. Nobody else may create objects
-- there, so functions can have it on their search_path, whatever the extension's schema is called.
CREATE SCHEMA gpuforest_internal;

COMMENT ON SCHEMA gpuforest_internal IS 'the workings of gpuforest''s grants and jobs';
