-- gpuforest_contributions and gpuforest_explain, on models small enough to work out by hand.
BEGIN;
SELECT plan(31);
SET LOCAL client_min_messages = error;

CREATE FUNCTION rounded(numbers float8[]) RETURNS numeric[] LANGUAGE sql
RETURN numbers::numeric(20, 9)[];

-- Each reason as feature=value:contribution.
CREATE FUNCTION brief(reasons jsonb) RETURNS text LANGUAGE sql
RETURN (
	SELECT string_agg(format('%s=%s:%s', reason ->> 'feature', reason -> 'value',
		trim_scale(round((reason -> 'contribution')::numeric, 9))), ' ' ORDER BY place)
	FROM jsonb_array_elements(reasons) WITH ORDINALITY AS listed(reason, place));

-- 16 for a large amount at an ATM, else 0. Half of all amounts are large, and a quarter of those are
-- at an ATM. For such a row, knowing nothing gives 2, the amount 4, the channel 8, and both 16. So
-- the amount contributes (2 + 8) / 2, and the channel (6 + 12) / 2.
SELECT gpuforest_load('risk', '{
	"format": "gpuforest", "class_labels": ["allow", "block"], "link": "sigmoid", "base_score": -3,
	"feature_names": ["amount", "un\"used", "channel"],
	"category_names": [null, null, ["web", "a\"tm", "pos"]],
	"trees": [{"left_child": [1, -1, 3, -1, -1], "right_child": [2, -1, 4, -1, -1],
		"feature": [0, -1, 2, -1, -1], "threshold": [100, 0, 0, 0, 0],
		"left_categories": [null, null, [1], null, null],
		"missing_left": [true, null, false, null, null],
		"leaf_value": [null, 0, null, 16, 0], "cover": [8, 4, 4, 1, 3]}]}');

CREATE TYPE channel AS ENUM ('pos', 'web', 'a"tm');
CREATE TABLE payments (channel text, id integer, "un""used" boolean, amount numeric);
INSERT INTO payments VALUES ('a"tm', 1, true, 250.25);

SELECT is(rounded(gpuforest_contributions('risk', ARRAY[250, 1, 1])), '{5,0,9,-1}',
	'contributions are Shapley values, and the bias includes the base score');
SELECT is(rounded(gpuforest_contributions('risk', ARRAY[NULL, 1, 1]::real[])), '{-5,0,3,-1}',
	'a missing value is a known one that goes its own way');
SELECT is(rounded(gpuforest_contributions('risk', p)), '{5,0,9,-1}',
	'a row''s contributions are in the model''s order') FROM payments p;
SELECT is(rounded(gpuforest_contributions('risk', to_jsonb(p))), '{5,0,9,-1}',
	'and so are an object''s') FROM payments p;
SELECT is(gpuforest_contributions('risk', NULL::real[]), NULL, 'null features have no contributions');

SELECT is(brief(gpuforest_explain('risk', ARRAY[250, 1, 1])),
	'channel="a\"tm":9 amount=250:5 un"used=1:0', 'reasons come largest first, with names for codes');
SELECT is(brief(gpuforest_explain('risk', ARRAY[0.1, 1, 1]::real[], 2)),
	'amount=0.1:-5 channel="a\"tm":3', 'size counts, not sign, and a real is shown as it was typed');
SELECT is(brief(gpuforest_explain('risk', p)),
	'channel="a\"tm":9 amount=250.25:5 un"used=true:0', 'a row shows its own values') FROM payments p;
SELECT is(brief(gpuforest_explain('risk', to_jsonb(p))),
	'channel="a\"tm":9 amount=250.25:5 un"used=true:0', 'and so does an object') FROM payments p;
SELECT is(brief(gpuforest_explain('risk', p, 1)), 'channel="a\"tm":9', 'an enum shows its label')
FROM (SELECT channel::channel, amount, "un""used" FROM payments) p;
SELECT is(brief(gpuforest_explain('risk', '{250,1,1}', 1)), 'channel="a\"tm":9',
	'features may be a literal');
SELECT is(brief(gpuforest_explain('risk', ARRAY[NULL, 1, 1]::float8[], 1)), 'amount=null:-5',
	'a missing value is null');
SELECT is(brief(gpuforest_explain('risk', ARRAY['Infinity', 1, 7]::float8[], 2)),
	'channel=7:-3 amount="Infinity":1', 'an unnamed code stays a number, and infinity is text');
SELECT is(gpuforest_explain('risk', ARRAY[250, 1, 1], 0), '[]', 'the top 0 is an empty list');
SELECT is(brief(gpuforest_explain('risk', ARRAY[250, 1, 1], 1, 'block')), 'channel="a\"tm":9',
	'a binary model speaks for its second class');
SELECT is(brief(gpuforest_explain('risk', ARRAY[250, 1, 1], 1, 'allow')), 'channel="a\"tm":-9',
	'and against its first');

-- The average of two stumps, each of which sends half its cover either way.
CREATE FUNCTION stumps(keys jsonb) RETURNS jsonb LANGUAGE sql
RETURN keys || '{"format": "gpuforest", "combine": "average", "n_features": 7, "trees": [
	{"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [0, -1, -1],
	 "threshold": [0, 0, 0], "leaf_value": [null, [4, 0, 0], [0, 8, 0]], "cover": [2, 1, 1]},
	{"left_child": [1, -1, -1], "right_child": [2, -1, -1], "feature": [1, -1, -1],
	 "threshold": [0, 0, 0], "leaf_value": [null, [0, 0, 0], [0, 0, 12]], "cover": [2, 1, 1]}]}';
SELECT gpuforest_load('kinds', stumps('{"class_labels": ["a", "b", "c"], "link": "softmax"}'));
SELECT gpuforest_load('targets', stumps('{}'));

SELECT is(rounded(gpuforest_contributions('kinds', ARRAY[1, 0, 0, 0, 0, 0, 0])),
	'{{-1,0,0,0,0,0,0,1},{2,0,0,0,0,0,0,2},{0,-3,0,0,0,0,0,3}}', 'each class has an array row');
SELECT is(gpuforest_contributions('targets', ARRAY[1, 0, 0, 0, 0, 0, 0]),
	gpuforest_contributions('kinds', ARRAY[1, 0, 0, 0, 0, 0, 0]), 'and so has each target');
SELECT is(brief(gpuforest_explain('kinds', ARRAY[1, 0, 0, 0, 0, 0, 0])),
	'f1=1:2 f2=0:0 f3=0:0 f4=0:0 f5=0:0', 'the default is five reasons for the winning class');
SELECT results_eq(
	$$SELECT brief(gpuforest_explain('kinds', ARRAY[1, 0, 0, 0, 0, 0, 0], 1, class))
	FROM unnest(ARRAY['a', 'b', 'c', NULL]) AS class$$,
	ARRAY['f1=1:-1', 'f1=1:2', 'f2=0:-3', NULL], 'the class may vary by row');

CREATE TABLE many AS
SELECT ARRAY[nullif(i % 211, 0), i, i % 4]::real[] AS features FROM generate_series(1, 3000) AS i;
CREATE VIEW explained AS
SELECT features, gpuforest_contributions('risk', features) AS shap,
	gpuforest_explain('risk', features) AS reasons, gpuforest_predict_margin('risk', features) AS margin
FROM many;
CREATE TABLE batched AS TABLE explained;

SELECT cmp_ok(max(abs(shap[1] + shap[2] + shap[3] + shap[4] - margin[1])), '<', 1e-12::float8,
	'contributions add up to the margin') FROM batched;

SELECT throws_ok($$SELECT gpuforest_explain('risk', features, -1) FROM many$$, '22023',
	'top must not be negative', 'a negative top is refused');
SELECT throws_like($$SELECT gpuforest_explain('risk', features, 1, 'maybe') FROM many$$, '%maybe%',
	'an unknown class is named');
SELECT throws_like($$SELECT gpuforest_contributions('risk', ARRAY[1, 2])$$, '%3 features%',
	'the features are counted');
SELECT throws_ok($$SELECT gpuforest_explain('targets', ARRAY[1, 0, 0, 0, 0, 0, 0])$$, '42809', NULL,
	'several targets have no winner to explain');
SELECT throws_ok($$SELECT gpuforest_explain('targets', ARRAY[1, 0, 0, 0, 0, 0, 0], 1, '0')$$, '42809',
	NULL, 'nor classes to choose from');

SELECT gpuforest_load('bare', stumps('{}') #- '{trees,1,cover}');
SELECT gpuforest_load('linear', concat_ws(E'\n', 'tree', 'version=v4', 'num_class=1',
	'num_tree_per_iteration=1', 'label_index=0', 'max_feature_idx=0', 'objective=regression',
	'feature_names=x', 'feature_infos=[0:1]', '', 'Tree=0', 'num_leaves=2', 'num_cat=0',
	'split_feature=0', 'split_gain=1', 'threshold=0.5', 'decision_type=2', 'left_child=-1',
	'right_child=-2', 'leaf_value=1 2', 'leaf_count=1 1', 'internal_count=2', 'is_linear=1',
	'leaf_const=1 2', 'num_features=1 1', 'leaf_features=0 0', 'leaf_coeff=3 4', 'shrinkage=1', '',
	'end of trees', ''));

SELECT throws_like($$SELECT gpuforest_contributions('bare', ARRAY[1, 0, 0, 0, 0, 0, 0])$$,
	'%"bare"%no node covers', 'every tree needs covers');
SELECT throws_like($$SELECT gpuforest_contributions('linear', ARRAY[1])$$, '%"linear"%linear leaves',
	'linear leaves are refused');
SELECT throws_ok($$SELECT gpuforest_explain('linear', features[1:1]) FROM many$$, '0A000', NULL,
	'in a batch too');

SELECT bag_eq('TABLE explained', 'TABLE batched', 'a query repeats to the bit');
SET LOCAL gpuforest.enable_batching = off;
SET LOCAL gpuforest.device = cpu;
SELECT bag_eq('TABLE explained', 'TABLE batched', 'and single calls on the CPU give the same bits');

SELECT finish();
ROLLBACK;
