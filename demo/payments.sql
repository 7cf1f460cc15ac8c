-- Loads the demo's model and makes :rows payments for it to score. Run from the top of the checkout.

\set model `cat demo/payments.json`
SELECT gpuforest_load('fraud', :'model'::text) AS version \gset

CREATE TABLE payments (
    id               bigint,
    amount           numeric(12, 2),
    channel          text,
    merchant_type    text,
    new_card         boolean,
    hour             smallint,
    distance_km      integer,
    account_age_days integer,
    payments_today   integer,
    failed_logins    integer,
    merchant_risk    float8,
    device_trust     float8
);

SELECT setseed(0) \gset
INSERT INTO payments
SELECT id,
       exp(1 + 6 * random()),
       (ARRAY['store', 'app', 'web', 'phone'])[1 + floor(4 * random() ^ 2)],
       (ARRAY['groceries', 'fuel', 'dining', 'travel', 'electronics', 'gift cards'])
           [1 + floor(6 * random() ^ 2)],
       random() < 0.1,
       floor(24 * random()),
       round(500 * random() ^ 4),
       floor(2000 * random()),
       floor(12 * random() ^ 3),
       floor(5 * random() ^ 6),
       random(),
       CASE WHEN random() < 0.9 THEN random() END
FROM generate_series(1, :rows::bigint) id;
VACUUM (FREEZE, ANALYZE) payments;
