"""Trains demo/fraud.json on seeded synthetic payments, drawn as demo/txns.sql draws them."""

from pathlib import Path

import numpy as np
import xgboost

ROWS = 200_000


def main() -> None:
    rng = np.random.default_rng(0)
    columns = {
        "amount": np.round(np.exp(1 + 6 * rng.random(ROWS)), 2),
        "hour": np.floor(24 * rng.random(ROWS)),
        "distance_km": np.round(500 * rng.random(ROWS) ** 4),
        "account_age_days": np.floor(2000 * rng.random(ROWS)),
        "payments_today": np.floor(12 * rng.random(ROWS) ** 3),
        "failed_logins": np.floor(5 * rng.random(ROWS) ** 6),
        "merchant_risk": rng.random(ROWS),
        "device_trust": np.where(rng.random(ROWS) < 0.9, rng.random(ROWS), np.nan),
    }
    log_odds = (
        -7.5
        + 0.45 * np.log(columns["amount"])
        + 1.2 * (columns["hour"] < 5)
        + 1.5 * (columns["distance_km"] > 200) * (columns["amount"] > 100)
        + 2.0 * np.exp(-columns["account_age_days"] / 90)
        + 0.15 * columns["payments_today"]
        + 0.5 * columns["failed_logins"]
        + 2.0 * columns["merchant_risk"] ** 3
        - 2.0 * np.nan_to_num(columns["device_trust"], nan=-0.2)
    )
    fraud = rng.random(ROWS) < 1 / (1 + np.exp(-log_odds))

    rows = np.column_stack(list(columns.values()))
    data = xgboost.DMatrix(rows, label=fraud, feature_names=list(columns))
    parameters = {"objective": "binary:logistic", "max_depth": 5, "eta": 0.15}
    booster = xgboost.train(parameters, data, num_boost_round=50)
    booster.save_model(Path(__file__).with_name("fraud.json"))


if __name__ == "__main__":
    main()
