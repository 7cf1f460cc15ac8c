-- gpuforest_importance and gpuforest_nodes, on a model small enough to check by eye.
BEGIN;
SELECT plan(8);
SET LOCAL client_min_messages = error;

SELECT gpuforest_load('m', '{
	"format": "gpuforest",
	"feature_names": ["amount", "unused", "channel"],
	"category_names": [null, null, ["web", "a,\"tm", "pos"]],
	"trees": [
		{"left_child": [4, -1, -1, -1, 3], "right_child": [1, -1, -1, -1, 2],
		 "feature": [0, -1, -1, -1, 2], "threshold": [100, 0, 0, 0, 0],
		 "left_categories": [null, null, null, null, [1, 2]],
		 "missing_left": [true, null, null, null, false],
		 "leaf_value": [null, 1, 2, 3, null], "cover": [10, 4, 5, 1, 6], "gain": [8, 0, 0, 0, 2]},
		{"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [0, -1, -1],
		 "threshold": [5, 0, 0], "leaf_value": [null, 4, 5], "cover": [10, 3, 7], "gain": [0.5, 0, 0]}
	]}');
SELECT gpuforest_load('bare', '{"format": "gpuforest", "trees": [
	{"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [0, -1, -1],
	 "threshold": [0, 0, 0], "left_categories": [[3, 40], null, null],
	 "leaf_value": [null, [1, 2], [3, 4]]}]}');

SELECT results_eq($$SELECT * FROM gpuforest_importance('m')$$,
	$$VALUES ('amount', 1, 2::bigint, 20::float8, 8.5::float8), ('unused', 2, 0, 0, 0),
		('channel', 3, 1, 6, 2)$$,
	'importance has the totals of every feature');
SELECT results_eq($$SELECT * FROM gpuforest_importance('bare')$$,
	$$VALUES (NULL::text, 1, 1::bigint, NULL::float8, NULL::float8)$$,
	'names, covers and gains that the file lacks are null');

SELECT results_eq(
	$$SELECT tree, node, depth, feature, position, threshold, categories, missing_left,
		left_child, left_is_leaf, right_child, right_is_leaf, cover, gain, value
	FROM gpuforest_nodes('m') WHERE NOT is_leaf$$,
	$$VALUES (0, 0, 0, 'amount', 1, 100::float8, NULL::text[], true, 4, false, 1, true, 10::float8,
			8::float8, NULL::float8[]),
		(0, 4, 1, 'channel', 3, NULL, ARRAY['a,"tm', 'pos'], false, 3, true, 2, true, 6, 2, NULL),
		(1, 0, 0, 'amount', 1, 5, NULL, false, 1, true, 2, true, 10, 0.5, NULL)$$,
	'splits have the file''s numbers and category names');
SELECT results_eq(
	$$SELECT tree, node, depth, output, value, cover, left_child FROM gpuforest_nodes('m') WHERE is_leaf$$,
	$$VALUES (0, 1, 1, 0, '{1}'::float8[], 4::float8, NULL::integer), (0, 3, 2, 0, '{3}', 1, NULL),
		(0, 2, 2, 0, '{2}', 5, NULL), (1, 1, 1, 0, '{4}', 3, NULL), (1, 2, 1, 0, '{5}', 7, NULL)$$,
	'leaves have their values and depths');
SELECT results_eq($$SELECT categories, output, value FROM gpuforest_nodes('bare')$$,
	$$VALUES ('{3,40}'::text[], NULL::integer, NULL::float8[]), (NULL, NULL, '{1,2}'), (NULL, NULL, '{3,4}')$$,
	'categories without names are codes, and a vector leaf has every output');
SELECT is((SELECT (n).node FROM (SELECT gpuforest_nodes('m') AS n LIMIT 1 OFFSET 1) AS second), 4,
	'the rows can be read a few at a time');

SELECT throws_ok($$SELECT gpuforest_nodes('absent')$$, '42704', NULL, 'nodes need a model');
SELECT throws_ok($$SELECT gpuforest_importance('m@2')$$, '42704', NULL, 'and so does importance');

SELECT finish();
ROLLBACK;
