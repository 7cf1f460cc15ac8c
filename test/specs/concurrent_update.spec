# A row that changes under a batched statement gets the score of its new features.

setup
{
	SELECT 0 < gpuforest_load('m', jsonb_build_object('format', 'gpuforest', 'trees', ARRAY[to_jsonb(tree)])::text) AS loaded
	FROM (VALUES (ARRAY[1, -1, -1], ARRAY[2, -1, -1], ARRAY[0, 0, 0], ARRAY[10, 0, 0], ARRAY[0, 1, 2]))
		tree (left_child, right_child, feature, threshold, leaf_value);
	CREATE TABLE t AS SELECT id, ARRAY[id::real] AS features, 0::float8 AS score
	FROM generate_series(1, 4) id;
	CREATE TABLE arrivals AS SELECT id, ARRAY[id * 4::real] AS features FROM t;
}

teardown
{
	DROP TABLE t, arrivals;
	SELECT gpuforest_drop('m');
}

session writer
setup { BEGIN; }
step change { UPDATE t SET features = ARRAY[99] WHERE id = 2; DELETE FROM t WHERE id = 3; }
step commit { COMMIT; }

session scorer
step plan { EXPLAIN (COSTS OFF) UPDATE t SET score = gpuforest_predict('m', features); }
step update { UPDATE t SET score = gpuforest_predict('m', features); }
step filter { UPDATE t SET score = -1 WHERE gpuforest_predict('m', features) = 1; }
step lock { SELECT id, gpuforest_predict('m', features) FROM t FOR UPDATE; }
step merge
{
	MERGE INTO t USING arrivals a ON t.id = a.id WHEN MATCHED THEN UPDATE
	SET score = 10 * gpuforest_predict('m', a.features) + gpuforest_predict('m', t.features);
}
step show { SELECT * FROM t ORDER BY id; }

permutation plan change update commit show
permutation change filter commit show
permutation change lock commit
permutation change merge commit show
