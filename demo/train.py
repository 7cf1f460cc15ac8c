"""Trains two small models on seeded synthetic payments, drawn as the SQL files here draw them.

payments.json is the demo's, for the table in payments.sql. fraud.json knows only the numbers; the
manual's examples use it on the arrays in txns.sql.
"""

from pathlib import Path

import numpy as np
import pandas
import xgboost

ROWS = 200_000

# What each category adds to the log-odds of fraud. The first is the commonest.
CATEGORIES = {
    "channel": {"store": -1.0, "app": 0.0, "web": 0.6, "phone": 1.5},
    "merchant_type": {
        "groceries": -1.0,
        "fuel": 0.3,
        "dining": -0.5,
        "travel": 0.8,
        "electronics": 1.4,
        "gift cards": 2.5,
    },
}


def train(file: str, frame: pandas.DataFrame, log_odds: np.ndarray, luck: np.ndarray) -> None:
    fraud = luck < 1 / (1 + np.exp(-log_odds))
    data = xgboost.DMatrix(frame, label=fraud, enable_categorical=True)
    parameters = {"objective": "binary:logistic", "max_depth": 5, "eta": 0.15}
    booster = xgboost.train(parameters, data, num_boost_round=50)
    booster.save_model(Path(__file__).with_name(file))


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
    frame = pandas.DataFrame(columns)
    train("fraud.json", frame, log_odds, rng.random(ROWS))

    for name, effects in CATEGORIES.items():
        codes = (len(effects) * rng.random(ROWS) ** 2).astype(int)
        frame[name] = pandas.Categorical.from_codes(codes, list(effects))
        log_odds += np.array(list(effects.values()))[codes]
    frame["new_card"] = rng.random(ROWS) < 0.1
    train("payments.json", frame, log_odds + frame["new_card"].to_numpy(), rng.random(ROWS))


if __name__ == "__main__":
    main()
