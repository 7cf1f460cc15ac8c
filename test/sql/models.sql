-- What managing models says when something is wrong.
\set SHOW_CONTEXT never
\set model '{"format": "gpuforest", "n_features": 2, "trees": [{"left_child": [-1], "right_child": [-1], "feature": [-1], "threshold": [0], "leaf_value": [0.5]}]}'

-- Arguments.
SELECT gpuforest_load(NULL, :'model');
SELECT gpuforest_load('m', NULL);
SELECT gpuforest_load('m', :'model', activate => NULL);
SELECT gpuforest_load('', :'model');
SELECT gpuforest_load('m@2', :'model');
SELECT gpuforest_load('m', :'model', feature_names => '{a,NULL}');
SELECT gpuforest_load('m', :'model', class_labels => '{}');
SELECT gpuforest_load('m', :'model', trees => 'some');
SELECT gpuforest_load('m', :'model', input_precision => 'float16');
SELECT gpuforest_load('m', :'model', voting => 'hard');
SELECT gpuforest_load('m', :'model', unknown_category => 'ignore');
SELECT gpuforest_load('m', :'model', array_categories => 'both');
SELECT gpuforest_load('m', :'model', comment => repeat('x', 50000001));

-- Versions.
SELECT gpuforest_resolve('m');
SELECT gpuforest_load('m', :'model', activate => false, feature_names => '{a,b}');
SELECT gpuforest_resolve('m');
SELECT gpuforest_resolve('m@2');
SELECT gpuforest_resolve('m@latest');
SELECT gpuforest_activate('m', 1);
SELECT gpuforest_rollback('m');
SELECT gpuforest_drop('m', 1);
SELECT gpuforest_load('m', :'model', feature_names => '{b,a}');

-- New categories at the end keep the codes of the old ones. Others get a warning.
SELECT gpuforest_load('c', :'model'::jsonb || '{"category_names": [null, ["atm", "web"]]}');
SELECT gpuforest_load('c', :'model'::jsonb || '{"category_names": [null, ["atm", "web", "zip"]]}');
SELECT gpuforest_load('c', :'model'::jsonb || '{"category_names": [null, ["atm", "pos", "web"]]}');
SELECT gpuforest_drop('c', 2);
SELECT gpuforest_rollback('c');

BEGIN READ ONLY;
SELECT gpuforest_drop('m');
ROLLBACK;

-- Privileges.
BEGIN;
CREATE ROLE "regress Analyst";
SET ROLE "regress Analyst";
\set ON_ERROR_ROLLBACK on
SELECT gpuforest_resolve('m');
SELECT gpuforest_drop('m');
ROLLBACK;
