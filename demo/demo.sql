-- What make demo runs.
\set ON_ERROR_STOP on
\pset footer off

CREATE EXTENSION gpuforest;
\echo 'Loading demo/payments.json and making' :rows 'payments...\n'
\i demo/payments.sql
SELECT name, library, task, trees, depth, features FROM gpuforest_models;

-- Left to itself, gpuforest would not spend time starting a GPU for a job this small.
SELECT name IS NOT NULL AS has_gpu, coalesce(name, format('CPU (%s)', problem)) AS device
FROM gpuforest_devices ORDER BY chosen DESC LIMIT 1 \gset
\if :has_gpu
SET gpuforest.device = gpu;
SELECT gpuforest_prewarm('fraud') \g /dev/null
\endif
SET max_parallel_workers_per_gather = 0;

\echo 'The model finds its features among the columns, by name.\n'
\set ECHO queries
EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, BUFFERS OFF)
SELECT id, gpuforest_predict('fraud', p) FROM payments p;

SELECT id, amount, channel, merchant_type, gpuforest_predict('fraud', p) AS score,
       gpuforest_explain('fraud', p, 1) -> 0 ->> 'feature' AS main_reason
FROM payments p ORDER BY score DESC LIMIT 5;
\set ECHO none

SELECT avg(gpuforest_predict('fraud', p)) AS mean,
       extract(epoch FROM clock_timestamp() - statement_timestamp()) AS seconds
FROM payments p \gset
SELECT format(E'Device: %s\nRate:   %s million rows a second in one connection (%s rows in %s ms)',
              :'device', round(:rows / 1e6 / :seconds, 2), :rows, round(:seconds * 1000)) AS report \gset
\echo :report
