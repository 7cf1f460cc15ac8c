-- Every way of passing features. The model adds 1 if amount > 10 or is missing, and 2 for "atm".
BEGIN;
SELECT plan(35);

CREATE FUNCTION pg_temp.load(name text, keys jsonb) RETURNS integer LANGUAGE sql AS $$
SELECT gpuforest_load(name, ('{"format": "gpuforest", "feature_names": ["Amount (EUR)", "channel"],
	"category_names": [null, ["web", "atm"]], "trees": [
	{"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [0, 0, 0],
	 "threshold": [10, 0, 0], "leaf_value": [0, 0, 1]},
	{"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [1, 0, 0],
	 "threshold": [0, 0, 0], "left_categories": [[1], null, null], "leaf_value": [0, 2, 0]}]}'
	|| keys)::text) $$;
DO $$ BEGIN
	PERFORM pg_temp.load('m', '{}');
	PERFORM pg_temp.load('lenient', '{"unknown_category": "missing"}');
	PERFORM pg_temp.load('zip', '{"category_names": [null, [10115, 80331]], "array_categories": "names"}');
	PERFORM pg_temp.load('any_zip',
		'{"category_names": [null, [10115, 80331]], "array_categories": "names", "unknown_category": "missing"}');
	PERFORM pg_temp.load('flag', '{"category_names": [null, ["False", "True"]]}');
	PERFORM pg_temp.load('cased', '{"feature_names": ["x", "X"]}');
END $$;
CREATE TYPE channel AS ENUM ('atm', 'web');
CREATE DOMAIN money_amount AS numeric;
CREATE DOMAIN vector2 AS real[];

SELECT is(gpuforest_predict('m', ARRAY[11, 1]::real[]), 3::float8, 'real[]');
SELECT is(gpuforest_predict('m', ARRAY[10.000000001, 0]::float8[]), 1::float8, 'float8[] is not rounded');
SELECT is(gpuforest_predict('m', ARRAY[9.5, 1]), 2::float8, 'numeric[]');
SELECT is(gpuforest_predict('m', ARRAY[1e400, 0]), 1::float8, 'a numeric past float8 is infinite');
SELECT is(gpuforest_predict('m', ARRAY[11, 1]::smallint[]), 3::float8, 'smallint[]');
SELECT is(gpuforest_predict('m', ARRAY[false, true]), 2::float8, 'boolean[]');
SELECT is(gpuforest_predict('m', ARRAY[11, 1]::vector2), 3::float8, 'a domain over an array');
SELECT is(gpuforest_predict('m', ARRAY[11, 1]::money_amount[]), 3::float8, 'an array of a domain');
SELECT is(gpuforest_predict('m', '[0:1]={11, 1}'), 3::float8, 'a literal, with any bounds');
SELECT is(gpuforest_predict('m', ARRAY[NULL, 1]::real[]), 3::float8, 'NULL is missing');
SELECT is(gpuforest_predict('m', ARRAY['NaN', 0]::float8[]), 1::float8, 'NaN is missing');
SELECT is(gpuforest_predict('m', ARRAY[NULL, NULL]), 1::float8, 'all may be missing, with no cast');
SELECT is(gpuforest_predict('m', NULL), NULL, 'no features give no score');

SELECT is(gpuforest_predict('m', t), 3::float8, 'names are folded, and extra columns ignored')
FROM (SELECT 'atm' AS "Channel", now() AS seen, 11 AS amount__eur_) t;
SELECT is(gpuforest_predict('cased', t), 2::float8, 'an exact name comes first')
FROM (SELECT 'atm' AS "X", 1 AS x) t;
SELECT is(gpuforest_predict('m', ROW(11::money_amount, 'atm'::channel)), 3::float8, 'a domain and an enum');
SELECT is(gpuforest_predict('m', ROW(1, 'atm'::char(8))), 2::float8, 'padding is not part of a name');
SELECT is(gpuforest_predict('m', ROW(NULL, NULL)), 1::float8, 'NULL fields are missing');
SELECT is(gpuforest_predict('lenient', ROW(1, 'fax')), 0::float8, 'an unknown name can be missing');
SELECT is(gpuforest_predict('zip', ROW(1, 80331)), 2::float8, 'a number can be a name');
SELECT is(gpuforest_predict('zip', ROW(1, 80331.00)), 2::float8, 'however it is written');
SELECT is(gpuforest_predict('zip', ARRAY[1, 80331]::real[]), 2::float8, 'in an array too, if declared');
SELECT is(gpuforest_predict('flag', ROW(1, true)), 2::float8, 'a boolean can be a name');

SELECT is(gpuforest_predict('m', '{"Amount (EUR)": 11, "channel": "atm", "x": {}}'::jsonb), 3::float8, 'jsonb');
SELECT is(gpuforest_predict('m', '{"Amount (EUR)": null, "channel": null}'), 1::float8, 'an untyped object');
SELECT is(gpuforest_predict('m', '{"Amount (EUR)": 1, "channel": "atm"}'::json), 2::float8, 'json');
SELECT is(gpuforest_predict('m', to_jsonb(ROW('-Infinity'::real, 'atm'))), 2::float8, 'infinity in jsonb');
SELECT is(gpuforest_predict('m', '[11, 1]'::jsonb), 3::float8, 'a JSON array goes by position');
SELECT is(gpuforest_predict('any_zip', '[11, "a=b"]'), 1::float8, 'as a literal too, whatever its strings hold');
SELECT results_eq(
	$$ SELECT gpuforest_predict('m', d::jsonb) FROM (VALUES ('{"Amount (EUR)": 1, "channel": "atm"}'),
		('{"a": 0, "Amount (EUR)": 11, "channel": "web"}'), ('{"Amount (EUR)": 1, "channel": "web", "zzzzzzzzzzzzz": 0}')) v(d) $$,
	ARRAY[2, 1, 0]::float8[], 'keys may differ from row to row');

SELECT results_eq($$ SELECT * FROM gpuforest_predict_batch('m', '{{11, 1}, {NULL, 0}, {1, 0}}') $$,
	$$ VALUES (1::bigint, 3::float8), (2, 1), (3, 0) $$, 'a batch counts its rows from 1');
SELECT results_eq($$ SELECT * FROM gpuforest_predict_batch('m', ARRAY[[1, 1], [1, 0]], ARRAY[7, NULL]) $$,
	$$ VALUES (7::bigint, 2::float8), (NULL, 0) $$, 'or takes ids');
SELECT is_empty($$ SELECT * FROM gpuforest_predict_batch('m', NULL::real[]) $$, 'no array, no rows');
SELECT is_empty($$ SELECT * FROM gpuforest_predict_batch('m', '{}'::real[]) $$, 'an empty array, no rows');
SET LOCAL gpuforest.batch_rows = 31;
SELECT results_eq(
	$$ SELECT p.* FROM (SELECT array_agg(ARRAY[i % 20, i % 2]::real[]) f, array_agg(i) ids
		FROM generate_series(1, 500) i) g, gpuforest_predict_batch('m', f, ids) p $$,
	$$ SELECT i::bigint, (i % 20 > 10)::int + 2 * (i % 2)::float8 FROM generate_series(1, 500) i $$,
	'a batch of many launches keeps its order');

SELECT * FROM finish();
ROLLBACK;
