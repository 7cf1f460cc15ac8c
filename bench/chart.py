"""Draws the chart in docs/performance.md from the figures of `make bench-sql`.

python bench/chart.py build/bench/sql.json docs/performance.svg
"""

import json
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

QUERIES = {
    "no scoring": "no scoring",
    "XGBoost": "payments_xgboost",
    "LightGBM": "payments_lightgbm",
}


def main() -> None:
    figures = json.loads(Path(sys.argv[1]).read_text())
    twins = (re.fullmatch(r"payments, (\d+) workers, no scoring \(ms\)", name) for name in figures)
    worker_counts = [int(twin[1]) for twin in twins if twin]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gpuforest"})
    figure, panels = plt.subplots(1, 2, figsize=(8, 2), sharey=True, layout="constrained")
    for panel, workers in zip(panels, worker_counts, strict=True):
        times = [figures[f"payments, {workers} workers, {q} (ms)"] for q in QUERIES.values()]
        bars = panel.barh(list(QUERIES), times, color=["#9aa0a6"] + ["#2e7d32"] * 2)
        panel.bar_label(bars, fmt="{:,.0f} ms", padding=3)
        panel.set_title(f"{workers or 'No'} parallel workers", loc="left", fontsize=10)
        panel.set(xticks=[], xlim=(0, 1.25 * max(times)))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(left=False)
    panels[0].invert_yaxis()
    figure.suptitle("Time to aggregate a score over all of payments", x=0.01, ha="left")
    figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
