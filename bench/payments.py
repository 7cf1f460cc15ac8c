"""The payments workload: 32 features of the types that an application keeps, some with NULLs.

Making rows takes NumPy alone, so that a machine without the training libraries can time SQL.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHARE_OF_NULLS = 0.05
NULL_NAME = "nan"


@dataclass(frozen=True)
class Feature:
    name: str
    sql_type: str
    categories: int = 0

    def labels(self) -> list[str]:
        return [f"{self.name}-{code:03}" for code in range(self.categories)]

    def draw(self, generator: np.random.Generator, count: int) -> Any:
        """Values as floats. A category is its index among the labels, the first the commonest."""
        if self.categories:
            return np.floor(self.categories * generator.random(count) ** 2)
        normal = generator.standard_normal(count)
        match self.sql_type:
            case "float8":
                return normal
            case "integer":
                return np.floor(6 * np.abs(normal))
            case "boolean":
                return (normal > 0.5).astype(np.float64)
            case _:
                return np.round(np.exp(4 + normal), 2)

    def as_text(self, value: float) -> str:
        """One value in COPY's text format."""
        if value != value:
            return r"\N"
        if self.categories:
            return f"{self.name}-{value:03.0f}"
        return f"{value:.0f}" if self.sql_type in ("integer", "boolean") else repr(value)


FEATURES = [
    *(Feature(f"amount_{i}", "numeric(12, 2)") for i in range(6)),
    Feature("channel", "text", 5),
    Feature("device", "text", 12),
    Feature("country", "text", 60),
    Feature("merchant_type", "text", 300),
    *(Feature(f"count_{i}", "integer") for i in range(8)),
    *(Feature(f"flag_{i}", "boolean") for i in range(2)),
    *(Feature(f"ratio_{i}", "float8") for i in range(12)),
]
CATEGORICAL = [feature.name for feature in FEATURES if feature.categories]


def rows(count: int, seed: int) -> NDArray[np.float64]:
    """A column for each of FEATURES. Every third has NaNs, which stand for NULL."""
    generator = np.random.default_rng(seed)
    values = np.column_stack([feature.draw(generator, count) for feature in FEATURES])
    with_nulls = values[:, ::3]
    with_nulls[generator.random(with_nulls.shape) < SHARE_OF_NULLS] = np.nan
    return values


def as_effects(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Numbers to make labels from. Each category has one at random, so no order is learned."""
    generator = np.random.default_rng(4)
    effects = np.nan_to_num(values)
    for column, feature in enumerate(FEATURES):
        if feature.categories:
            codes = np.nan_to_num(values[:, column], nan=feature.categories).astype(int)
            effects[:, column] = generator.standard_normal(feature.categories + 1)[codes]
    return effects


def as_frame(values: NDArray[np.float64]) -> Any:
    """A pandas frame, with categorical columns for XGBoost and LightGBM."""
    import pandas

    frame = pandas.DataFrame(values, columns=[feature.name for feature in FEATURES])
    for feature in FEATURES:
        if feature.categories:
            codes = frame[feature.name].fillna(-1).astype(int)
            frame[feature.name] = pandas.Categorical.from_codes(codes, feature.labels())
    return frame


def as_pool(values: NDArray[np.float64], labels: NDArray[Any] | None = None) -> Any:
    """CatBoost's own form. It takes no missing category, so NULL gets a name."""
    from catboost import Pool

    frame = as_frame(values)
    for name in CATEGORICAL:
        frame[name] = frame[name].cat.add_categories(NULL_NAME).fillna(NULL_NAME)
    return Pool(frame, labels, cat_features=CATEGORICAL)


def as_copy_text(values: NDArray[np.float64], features: list[Feature] = FEATURES) -> str:
    """Each row's number, from 1, and then its features."""
    columns = [map(f.as_text, c.tolist()) for f, c in zip(features, values.T, strict=True)]
    numbered = enumerate(zip(*columns, strict=True), 1)
    return "".join("\t".join([str(number), *row]) + "\n" for number, row in numbered)
