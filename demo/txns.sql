-- The model and the table of the manual's examples, with :rows rows. Run from the top of the checkout.

\set model `cat demo/fraud.json`
SELECT gpuforest_load('fraud_v3', :'model'::text) AS version \gset

SELECT setseed(0) \gset
CREATE TABLE txns AS
SELECT id,
       ARRAY[round(100 * exp(1 + 6 * random())) / 100,    -- amount
             floor(24 * random()),                        -- hour
             round(500 * random() ^ 4),                   -- distance_km
             floor(2000 * random()),                      -- account_age_days
             floor(12 * random() ^ 3),                    -- payments_today
             floor(5 * random() ^ 6),                     -- failed_logins
             random(),                                    -- merchant_risk
             CASE WHEN random() < 0.9 THEN random() END   -- device_trust
       ]::real[] AS features
FROM generate_series(1, :rows::bigint) id;
VACUUM (FREEZE, ANALYZE) txns;
