-- SQLsmith does not write calls with a model's name, so views put them into its queries.
CREATE SCHEMA base;
SELECT setseed(0.5);
CREATE TABLE base.t (id int PRIMARY KEY, grp int, a real, b float8, f float8[], label text);
INSERT INTO base.t
SELECT i, i % 5, a, b, CASE WHEN i % 17 > 0 THEN ARRAY[a, b] END, (ARRAY['m', 'n', NULL])[1 + i % 3]
FROM (SELECT i, random() a, random() b FROM generate_series(1, 40) i) s;
CREATE TABLE base.parts (LIKE base.t) PARTITION BY HASH (id);
CREATE TABLE base.even PARTITION OF base.parts FOR VALUES WITH (modulus 2, remainder 0);
CREATE TABLE base.odd PARTITION OF base.parts FOR VALUES WITH (modulus 2, remainder 1);
INSERT INTO base.parts TABLE base.t;

CREATE VIEW scored AS
SELECT id, grp, gpuforest_predict('m', f) AS score, gpuforest_predict(label, t) AS other,
       (gpuforest_predict('n', ARRAY[a, b]) * 9)::int AS band
FROM base.t;
CREATE VIEW guarded AS
SELECT id, CASE WHEN grp > 0 THEN (gpuforest_predict('m', ARRAY[a / grp, ln(b)]) * 9)::int END AS band,
       (gpuforest_predict('m', ARRAY[1.0 / (id - 33), b]) * 9)::int AS risky
FROM base.t;
CREATE VIEW flagged AS
SELECT id, label, gpuforest_explain('m', p, 1) -> 0 ->> 'feature' AS reason,
       gpuforest_predict('m', p) > 0.6 AS is_high
FROM base.parts p WHERE gpuforest_predict('m', p) > 0.4;
CREATE VIEW barrier WITH (security_barrier) AS
SELECT id, grp, label FROM base.t WHERE gpuforest_predict('n', f) < 0.7;
CREATE VIEW summary AS
SELECT grp, (max(gpuforest_predict('m', f)) * 9)::int AS band,
       count(*) FILTER (WHERE gpuforest_predict('n', t) > 0.5) AS n_high
FROM base.t GROUP BY grp;
CREATE VIEW ranked AS
SELECT id, rank() OVER (PARTITION BY grp ORDER BY gpuforest_predict('m', t), id) AS place FROM base.t;
ANALYZE;

CREATE ROLE smith LOGIN;
GRANT SELECT ON scored, guarded, flagged, barrier, summary, ranked, gpuforest_models TO smith;
