
-- Scoring
--
-- Features may be an array, a row or jsonb, so they are declared as "any". Each function has a twin
-- on text, which is what an untyped literal or parameter resolves to.

CREATE FUNCTION gpuforest_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION gpuforest_predict(model text, features "any") RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_predict(model text, features text) RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_predict(text, "any")
	IS 'the value, the probability of the second class, or the winning class''s index';

CREATE FUNCTION gpuforest_predict_all(model text, features "any") RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_predict_all(model text, features text) RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_predict_all(text, "any")
	IS 'every output';

CREATE FUNCTION gpuforest_predict_proba(model text, features "any") RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_predict_proba(model text, features text) RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_predict_proba(text, "any")
	IS 'the probability of each class';

CREATE FUNCTION gpuforest_probability(model text, features "any", class text) RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_probability(model text, features text, class text) RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_probability(text, "any", text)
	IS 'the probability of one class';

CREATE FUNCTION gpuforest_predict_class(model text, features "any") RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_predict_class(model text, features text) RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_predict_class(text, "any")
	IS 'the label of the winning class';

CREATE FUNCTION gpuforest_predict_margin(model text, features "any") RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_predict_margin(model text, features text) RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_predict_margin(text, "any")
	IS 'the raw scores';

CREATE FUNCTION gpuforest_predict_leaves(model text, features "any") RETURNS integer[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_predict_leaves(model text, features text) RETURNS integer[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_predict_leaves(text, "any")
	IS 'the leaf reached in each tree';

CREATE FUNCTION gpuforest_contributions(model text, features "any") RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_contributions(model text, features text) RETURNS float8[]
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_contributions(text, "any")
	IS 'TreeSHAP values, with the bias last';

CREATE FUNCTION gpuforest_explain(model text, features "any", top integer DEFAULT 5) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_explain(model text, features text, top integer DEFAULT 5) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_explain(text, "any", integer)
	IS 'the largest contributions';

CREATE FUNCTION gpuforest_explain(model text, features "any", top integer, class text) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_explain(model text, features text, top integer, class text) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_explain(text, "any", integer, text)
	IS 'the largest contributions to one class';

CREATE FUNCTION gpuforest_predict_batch(model text, features "any", ids bigint[] DEFAULT NULL)
	RETURNS TABLE (id bigint, score float8)
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 1000;
CREATE FUNCTION gpuforest_predict_batch(model text, features text, ids bigint[] DEFAULT NULL)
	RETURNS TABLE (id bigint, score float8)
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION gpuforest_predict_batch(text, "any", bigint[])
	IS 'gpuforest_predict for each row of a two-dimensional array';

-- Since 0.2.0

CREATE FUNCTION gpuforest_try_predict(model text, features "any") RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_try_predict(model text, features text) RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_try_predict(text, "any")
	IS 'gpuforest_predict, but NULL for a row whose values cannot be scored';

CREATE FUNCTION gpuforest_check(model text, features "any") RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 50;
CREATE FUNCTION gpuforest_check(model text, features text) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION gpuforest_check(text, "any")
	IS 'what is amiss with a row''s features, or NULL';

CREATE FUNCTION gpuforest_reasons(
	model text, features "any", top integer DEFAULT 4, class text DEFAULT NULL
) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE SUPPORT gpuforest_support;
CREATE FUNCTION gpuforest_reasons(
	model text, features text, top integer DEFAULT 4, class text DEFAULT NULL
) RETURNS jsonb
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE SUPPORT gpuforest_support;
COMMENT ON FUNCTION gpuforest_reasons(text, "any", integer, text)
	IS 'the largest contributions that raised the score, or one class''s';
