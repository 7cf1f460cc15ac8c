-- What the scoring functions say about input that they cannot score.
\set SHOW_CONTEXT never
CREATE FUNCTION pg_temp.stump(keys jsonb) RETURNS text LANGUAGE sql AS $$
SELECT (keys || '{"format": "gpuforest", "trees": [{
	"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [0, 0, 0],
	"threshold": [10, 0, 0], "leaf_value": [0, 0.25, 0.75]}]}')::text $$;
SELECT gpuforest_load('m', pg_temp.stump('{"feature_names": ["Amount", "channel"],
	"category_names": [null, ["web", "atm"]], "class_labels": [0, 1]}'));
SELECT gpuforest_load('unnamed', pg_temp.stump('{"n_features": 2}'));
SELECT gpuforest_load('from_zero', pg_temp.stump('{"feature_names": ["f0", "f1"]}'));
SELECT gpuforest_load('zip', pg_temp.stump('{"feature_names": ["a", "zip"],
	"category_names": [null, [10115, 80331]]}'));

SELECT gpuforest_predict('absent', ARRAY[1, 0]);
SELECT gpuforest_predict('m', ARRAY[1]);
SELECT gpuforest_predict('m', ARRAY[[1, 0]]);
SELECT gpuforest_predict('m', 1);
SELECT gpuforest_predict('m', ARRAY['1', 'web']);

SELECT gpuforest_predict('m', t) FROM (SELECT 1 AS amount) t;
SELECT gpuforest_predict('m', t) FROM (SELECT 1 AS amount, 2 AS "AMOUNT", 'web' AS channel) t;
SELECT gpuforest_predict('m', t) FROM (SELECT now() AS amount, 'web' AS channel) t;
SELECT gpuforest_predict('m', t) FROM (SELECT 1 AS amount, 'fax' AS channel) t;
SELECT gpuforest_predict('unnamed', t) FROM (SELECT 1 AS a, 2 AS b) t;
SELECT gpuforest_predict('from_zero', ROW(1, 2));
SELECT gpuforest_predict('m', '{"amount": 1}'::jsonb);
SELECT gpuforest_predict('m', '{"amount": [1], "channel": "web"}'::jsonb);
SELECT gpuforest_predict('m', '1'::jsonb);

SELECT gpuforest_predict_class('unnamed', ARRAY[1, 0]);
SELECT gpuforest_probability('m', ARRAY[1, 0], 'yes');
SELECT gpuforest_contributions('m', ARRAY[1, 0]);

SELECT * FROM gpuforest_predict_batch('m', ARRAY[1, 0]);
SELECT * FROM gpuforest_predict_batch('m', ARRAY[[1, 0, 0]]);
SELECT * FROM gpuforest_predict_batch('m', ARRAY[[1, 0]], ARRAY[7, 8]);

-- Each warning comes once a statement, however many calls and rows there are.
SELECT sum(gpuforest_predict('zip', ARRAY[i, 1])), max(gpuforest_predict('zip', ARRAY[0, i]))
FROM generate_series(1, 20) i;
SELECT sum(gpuforest_predict('unnamed', ARRAY[i, i::real])) FROM generate_series(1, 20) i;
SELECT sum(gpuforest_predict('unnamed', ARRAY[i, i::real]::float8[])) FROM generate_series(1, 20) i;
