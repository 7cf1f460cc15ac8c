-- Where the batch node goes.
SET max_parallel_workers_per_gather = 0;
SELECT gpuforest_load(name, '{"format": "gpuforest", "feature_names": ["a", "b"], "trees": [{
	"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [0, 0, 0],
	"threshold": [10, 0, 0], "leaf_value": [0, 1, 2], "cover": [2, 1, 1]}]}')
FROM unnest('{champion, challenger}'::text[]) name;
CREATE TABLE t AS
SELECT id, id::real AS a, 0::real AS b, ARRAY[id, 0]::real[] AS features, 'champion' AS model
FROM generate_series(1, 1000) id;
ANALYZE t;

-- Above the scan, for a select list and a filter; other conditions stay in the scan.
EXPLAIN (COSTS OFF)
SELECT gpuforest_predict('challenger', features) FROM t
WHERE gpuforest_predict('champion', features) > 1 AND id < 500;

-- Below an aggregate.
EXPLAIN (COSTS OFF) SELECT avg(gpuforest_predict(model, features)) FROM t;

-- Twice, so that only the rows returned are explained.
EXPLAIN (COSTS OFF)
SELECT gpuforest_explain('champion', t) FROM t
ORDER BY gpuforest_predict('challenger', t) DESC LIMIT 10;

-- Nowhere: the scan's filter could fail on a row that the query would never have reached.
EXPLAIN (COSTS OFF)
SELECT id FROM t WHERE 1 / (id - 900) < 1 AND gpuforest_predict('champion', features) > 1 LIMIT 5;

SET gpuforest.enable_batching = off;
EXPLAIN (COSTS OFF) SELECT gpuforest_predict('champion', features) FROM t;
