-- Loading, versions, activation, rollback, export and dropping.
BEGIN;
SELECT plan(63);
SET LOCAL client_min_messages = error;

-- A model of one leaf, with any further keys of the plain format.
CREATE FUNCTION leaf(value jsonb, keys jsonb DEFAULT '{}') RETURNS text
RETURN (jsonb_build_object(
	'format', 'gpuforest', 'n_features', 2,
	'trees', jsonb_build_array(
		'{"left_child": [-1], "right_child": [-1], "feature": [-1], "threshold": [0]}'::jsonb ||
		jsonb_build_object('leaf_value', jsonb_build_array(value)))) || keys)::text;

CREATE FUNCTION versions(model text) RETURNS text
RETURN (SELECT string_agg(version || CASE WHEN active THEN '*' ELSE '' END, ' ' ORDER BY version)
	FROM gpuforest_models WHERE name = model);

-- Every type that a file comes in.
SELECT is(gpuforest_load('m', leaf('1')), 1, 'text loads as version 1');
SELECT is(gpuforest_load('m', convert_to(leaf('1'), 'UTF8')), 2, 'bytea loads as the next');
SELECT is(gpuforest_load('m', leaf('1')::json), 3, 'json loads');
SELECT is(gpuforest_load('m', leaf('1')::jsonb), 4, 'jsonb loads');
SELECT lives_ok(format('SELECT gpuforest_load(''m'', %L)', leaf('1')), 'an untyped literal loads');
SELECT lives_ok(format('SELECT gpuforest_load(''m'', %L)', convert_to(leaf('1'), 'UTF8')),
	'so does an untyped literal that holds a bytea');
SELECT is(versions('m'), '1 2 3 4 5 6*', 'the latest is active');
SELECT is(count(DISTINCT (digest, size, gpuforest_export('m@' || version))), 1::bigint,
	'all of them stored the same forest and file')
FROM gpuforest_models;

SELECT gpuforest_drop('m');
SELECT is(versions('m'), NULL, 'dropping a model drops every version');
SELECT is((SELECT count(*) FROM gpuforest_stored_files) + (SELECT count(*) FROM gpuforest_stored_forests) +
	(SELECT count(*) FROM gpuforest_activations), 0::bigint, 'and leaves no chunks or history');
SELECT throws_ok($$SELECT gpuforest_drop('m')$$, '42704', NULL, 'it cannot be dropped twice');
SELECT is(gpuforest_load('m', leaf('1')), 7, 'its numbers are not used again');

-- The view.
SELECT gpuforest_load('described', leaf('0.5', '{"task": "binary", "library": "by hand"}'),
	feature_names => '{a,"it''s \"b\""}', class_labels => '{no,"yes''; --"}',
	missing => 0.1::float8 + 0.2::float8, voting => 'soft', comment => 'first try');
SELECT results_eq(
	$$SELECT library, task, trees, nodes, depth, features, feature_names, class_labels, comment,
		loaded_by, length(digest) FROM gpuforest_models WHERE name = 'described'$$,
	$$VALUES ('by hand', 'binary', 1, 1, 0, 2, ARRAY['a', 'it''s "b"'], ARRAY['no', 'yes''; --'],
		'first try', current_user::text COLLATE "default", 32)$$,
	'the view describes a version');
SELECT is(options, '{"feature_names": ["a", "it''s \"b\""], "class_labels": ["no", "yes''; --"],
	"missing": 0.30000000000000004, "voting": "soft"}', 'and keeps the options that were given')
FROM gpuforest_models WHERE name = 'described';
SELECT results_eq($$SELECT feature_names, class_labels, options FROM gpuforest_models WHERE name = 'm'$$,
	$$VALUES (NULL::text[], NULL::text[], '{}'::jsonb)$$, 'what a model lacks is null');

-- Staging and activation.
SELECT gpuforest_load('s', leaf('1'), activate => false);
SELECT is(versions('s'), '1', 'a first version can be staged');
SELECT throws_ok($$SELECT gpuforest_resolve('s')$$, '42704', 'model "s" has no active version',
	'then the bare name means nothing');
SELECT is(gpuforest_resolve('s@1'), 's@1', 'but the version can be named');
SELECT gpuforest_activate('s', 1);
SELECT gpuforest_load('s', leaf('2'), activate => false);
SELECT is(gpuforest_resolve('s'), 's@1', 'staging leaves the active version alone');
SELECT gpuforest_activate('s', 2);
SELECT gpuforest_activate('s', 2);
SELECT is(gpuforest_resolve('s'), 's@2', 'activating repoints the name');
SELECT gpuforest_load('s', leaf('3'));

-- Rollback.
SELECT is(gpuforest_rollback('s'), 2, 'a rollback returns to the version before');
SELECT is(gpuforest_rollback('s'), 1, 'another goes further back');
SELECT throws_ok($$SELECT gpuforest_rollback('s')$$, '55000', NULL, 'until there is no more history');
SELECT gpuforest_activate('s', 3);
SELECT is(gpuforest_rollback('s'), 1, 'it follows the history, not the numbers');
SELECT results_eq($$SELECT version, action FROM gpuforest_activations WHERE name = 's'$$,
	$$VALUES (1, 'activate'), (2, 'activate'), (3, 'load'), (2, 'rollback'), (1, 'rollback'),
		(3, 'activate'), (1, 'rollback')$$, 'each change is recorded once, in order');
SELECT gpuforest_activate('s', 2);
SELECT gpuforest_activate('s', 3);
SELECT gpuforest_drop('s', 2);
SELECT is(gpuforest_rollback('s'), 1, 'a rollback passes over a dropped version');

-- Dropping one version.
SELECT throws_ok($$SELECT gpuforest_drop('s', 1)$$, '55006', NULL, 'the active version stays');
SELECT throws_ok($$SELECT gpuforest_drop('s', 2)$$, '42704', NULL, 'a dropped one is unknown');
SELECT throws_ok($$SELECT gpuforest_drop('s', NULL)$$, '22004', NULL, 'a null version is an error');
SELECT throws_ok($$SELECT gpuforest_drop('s', 0)$$, '22023', NULL, 'and so is version 0');
SELECT is(versions('s'), '1* 3', 'none of those dropped anything');
SELECT gpuforest_drop('s', 3);
SELECT is(array_agg(version), '{1,1}', 'dropping a version drops its chunks and no others')
FROM (TABLE gpuforest_stored_files UNION ALL TABLE gpuforest_stored_forests) AS chunks WHERE name = 's';
SELECT is(gpuforest_load('s', leaf('4')), 4, 'the number of a dropped last version is not reused');

-- Compatibility.
SELECT gpuforest_load('c', leaf('0.5', '{"feature_names": ["a", "b"], "class_labels": ["x", "y"]}'));
SELECT throws_ok(
	format('SELECT gpuforest_load(''c'', %L)',
		leaf(value, '{"feature_names": ["a", "b"], "class_labels": ["x", "y"]}' || keys)),
	'55000', NULL, 'loading refuses ' || what)
FROM (VALUES
	('another number of features', '0.5'::jsonb, '{"n_features": 1, "feature_names": ["a"]}'::jsonb),
	('another name', '0.5', '{"feature_names": ["a", "c"]}'),
	('another order', '0.5', '{"feature_names": ["b", "a"]}'),
	('the loss of the names', '0.5', '{"feature_names": null}'),
	('another task', '0.5', '{"class_labels": null}'),
	('more classes', '[1, 0, 0]', '{"class_labels": ["x", "y", "z"]}'),
	('swapped classes', '0.5', '{"class_labels": ["y", "x"]}')) AS cases (what, value, keys);
SELECT throws_ok($$SELECT gpuforest_load('s', leaf('[1, 2]'))$$, '55000', NULL,
	'and another number of outputs');
SELECT is(gpuforest_load('c', leaf('1'), activate => false), 2, 'but stages anything');
SELECT throws_ok($$SELECT gpuforest_activate('c', 2)$$, '55000', NULL, 'activating checks too');
SELECT gpuforest_activate('c', 2, force => true);
SELECT is(versions('c'), '1 2*', 'unless it is forced');
SELECT is(gpuforest_rollback('c'), 1, 'a rollback undoes a forced change');
SELECT is(gpuforest_load('c', leaf('1'), force => true), 3, 'a load can be forced');
SELECT is(array_agg(forced ORDER BY step), '{f,t,f,t}', 'the history says which were')
FROM gpuforest_activations WHERE name = 'c';

-- Transactions.
SAVEPOINT before;
SELECT gpuforest_drop('c');
SELECT gpuforest_load('s', leaf('5'));
ROLLBACK TO before;
SELECT is(versions('c') || ', ' || versions('s'), '1 2 3*, 1 4*', 'a savepoint undoes changes');

-- Files of several chunks, and those that end at a chunk's edge.
SELECT gpuforest_load('size ' || size, rpad(leaf('1'), size))
FROM unnest(ARRAY[1023999, 1024000, 1024001, 2048000]) AS size;
SELECT is(gpuforest_export(name), convert_to(rpad(leaf('1'), size::integer), 'UTF8'),
	'export gives back a file of ' || name)
FROM gpuforest_models WHERE name LIKE 'size %';

-- Names are text.
SELECT gpuforest_load(name, leaf('1'))
FROM unnest(ARRAY['x''); DROP TABLE t; --"', 'M', repeat('long', 250)]) AS name;
SELECT is(gpuforest_resolve(name), name || '@1', 'a name may be ' || left(name, 25))
FROM unnest(ARRAY['x''); DROP TABLE t; --"', 'M', repeat('long', 250)]) AS name;
SELECT throws_ok(format('SELECT gpuforest_resolve(%L)', model), '22023', NULL, model || ' is malformed')
FROM unnest(ARRAY['s@', 's@0', 's@-1', 's@ 1', 's@1@1', 's@4294967297']) AS model;

-- Failure.
SELECT throws_ok($$SELECT gpuforest_load('bad', left(leaf('1'), 40))$$, '22P03', NULL, 'a cut file fails');
SELECT is(gpuforest_load('bad', leaf('1')), 1, 'and stores nothing, not even a number');

SELECT finish();
ROLLBACK;
