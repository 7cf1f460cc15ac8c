"""What a model, or a part of one, says of a row; and how several of those are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuforest._composition.values import Value, linear, mean, vote

# The unit of margins that are the outputs themselves, as a forest's are.
SAME_AS_OUTPUTS = "outputs"
LOG_ODDS = "log-odds"


@dataclass
class Prediction:
    outputs: list[Value]  # for a classifier, each class's probability
    classes: list[Any] | None = None
    margins: list[Value] | None = None  # what contributions add up to, if anything
    unit: str | None = None  # of the margins
    scores: list[Value] | None = None  # what decision_function() gives
    decision: list[Value] | None = None  # if the class is not the most probable one
    votes: list[Value] | None = None  # 1 for the class that wins, if a member says which
    is_anomaly: bool = False
    has_probabilities: bool = True  # if not, `outputs` only pass for them: see TreeModel

    def winner(self) -> list[Value]:
        return self.votes or vote(self.decision or self.outputs)


def means(lists: Sequence[list[Value]], weights: Sequence[float]) -> list[Value]:
    return [mean(values, weights) for values in zip(*lists, strict=True)]


def common_margins(parts: Sequence[Prediction]) -> list[list[Value]] | None:
    """Each part's margins, if they can be added to the others'."""
    margins = [part.margins for part in parts if part.margins is not None]
    kinds = {(part.unit, len(part.margins or ()), len(part.classes or ())) for part in parts}
    return margins if len(margins) == len(parts) and len(kinds) == 1 else None


def average(
    parts: Sequence[Prediction],
    outputs: Sequence[list[Value]],
    classes: list[Any] | None,
    weights: Sequence[float] | None = None,
) -> Prediction:
    """`outputs` has what each part gives to the average."""
    weights = [1.0] * len(parts) if weights is None else weights
    whole = Prediction(means(outputs, weights), classes)
    whole.is_anomaly = all(part.is_anomaly for part in parts)
    whole.has_probabilities = all(part.has_probabilities for part in parts)
    if (margins := common_margins(parts)) and len(parts[0].classes or ()) == len(classes or ()):
        whole.margins, whole.unit = means(margins, weights), parts[0].unit
    return whole


def for_all_classes(values: list[Value], own: Sequence[Any], classes: Sequence[Any]) -> list[Value]:
    """A part that never saw some class gives it zero."""
    known = dict(zip(own, values, strict=True))
    return [known.get(each) or linear(values[:1], [0]) for each in classes]
