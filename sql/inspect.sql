
-- Looking inside a model.

CREATE FUNCTION gpuforest_importance(model text)
RETURNS TABLE (feature text, "position" integer, splits bigint, cover float8, gain float8)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE ROWS 100;

COMMENT ON FUNCTION gpuforest_importance IS 'how much the splits of a model use each feature';

CREATE FUNCTION gpuforest_nodes(model text)
RETURNS TABLE (
	tree integer,
	node integer,
	is_leaf boolean,
	depth integer,
	feature text,
	"position" integer,
	threshold float8,
	categories text[],
	missing_left boolean,
	zero_is_missing boolean,
	left_child integer,
	left_is_leaf boolean,
	right_child integer,
	right_is_leaf boolean,
	output integer,
	value float8[],
	intercept float8,
	term_positions integer[],
	coefficients float8[],
	cover float8,
	gain float8
)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE ROWS 10000;

COMMENT ON FUNCTION gpuforest_nodes IS 'the trees of a model, one row for each node';

-- Since 0.2.0.

CREATE FUNCTION gpuforest_features(model text)
RETURNS TABLE (
	"position" integer,
	name text,
	kind text,
	categories text[],
	if_missing text,
	if_unknown text,
	minimum float8,
	maximum float8
)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE ROWS 100;

COMMENT ON FUNCTION gpuforest_features IS 'what a model expects of each of its features';
