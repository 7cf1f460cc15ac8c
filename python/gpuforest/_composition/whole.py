"""A pipeline, a wrapper or an ensemble, as one file of the plain format's version 2."""

from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._composition.estimators import Composer, Member, is_whole
from gpuforest._composition.prediction import Prediction
from gpuforest._composition.values import Json, Steps, possible_winners, spread
from gpuforest._composition.wrappers import Average, raw_features, raw_names, unwrapped
from gpuforest._errors import UnsupportedModelError
from gpuforest._libraries import not_fitted, tree_model
from gpuforest._model import (
    CLASS,
    OUTPUTS,
    PROBABILITIES,
    Answer,
    Floats,
    Model,
    TreeModel,
    as_table,
    exact_answer,
    label_text,
)
from gpuforest._preparation.columns import Data, Trace
from gpuforest._preparation.features import Feature, StartAgain, features_of, made_up_rows
from gpuforest._preparation.inputs import describe_feature, describe_input
from gpuforest._preparation.nulls import warn_of_nulls
from gpuforest._preparation.transformers import is_a
from gpuforest._sample import own_columns
from gpuforest._sklearn import compact

LIBRARY_NAMES = {
    "XGBoost": "xgboost",
    "LightGBM": "lightgbm",
    "CatBoost": "catboost",
    "ScikitLearn": "scikit-learn",
}


def _own_outputs(model: Any, rows: Any, *, is_anomaly: bool) -> Floats | None:
    """What the model itself says, or None for a classifier that has no probabilities."""
    if isinstance(listed := unwrapped(model), Average):
        each = [
            _own_outputs(one, own_columns(rows, raw_names(one)), is_anomaly=is_anomaly)
            for one in listed.models
        ]
        if any(outputs is None for outputs in each):
            return None
        return np.asarray(np.average(np.array(each), axis=0, weights=listed.weights))
    if not is_whole(model):
        return tree_model(unwrapped(model)).predictions(rows).values
    if is_anomaly:
        return as_table(-model.score_samples(rows))
    if hasattr(model, "predict_proba"):
        return as_table(model.predict_proba(rows))
    return None if hasattr(model, "classes_") else as_table(model.predict(rows))


def _check_types_were_guessed_right(member: Member) -> None:
    """An input that varied in training is constant if a step was given the wrong type."""
    for position, (column, wanted) in enumerate(zip(member.columns, member.inputs, strict=True)):
        if column.feature is None and (wanted.cuts is not None or len(wanted.names or ()) > 1):
            raise UnsupportedModelError(
                f"the steps do not show the type of the raw column that makes feature "
                f"{position + 1} of the {type(member.model.fitted).__name__}; pass a sample of "
                "rows, with the types of training"
            )


class WholeModel(Model):
    """Takes the model apart when it is made. A sample shows the raw features' types."""

    def __init__(self, fitted: Any, sample: Any = None) -> None:
        super().__init__(fitted)
        if is_a(fitted, "Pipeline") and not fitted.__sklearn_is_fitted__():
            raise not_fitted(fitted)
        if sample is not None:
            self.features = features_of(sample)
        elif names := raw_features(fitted):
            self.features = [Feature(name, at, None) for at, name in enumerate(names)]
        else:
            raise UnsupportedModelError(
                f"this {type(fitted).__name__} has not been fitted, or does not say what features "
                "it takes; if it is fitted, pass a sample of its rows"
            )
        models: dict[int, TreeModel] = {}
        while True:
            self.trace = Trace(self.features)
            composer = Composer(self.trace, models)
            rows = made_up_rows(self.features) if sample is None else sample
            try:
                self._prediction = composer.predict(fitted, Data(rows, self.trace.columns))
                break
            except StartAgain:
                continue
        self._members = composer.members
        if sample is None:
            for member in self._members:
                _check_types_were_guessed_right(member)

    def is_fitted(self) -> bool:
        return True

    def feature_names(self) -> list[str] | None:
        names = [feature.name for feature in self.features]
        return names if all(isinstance(name, str) for name in names) else None

    def features_read(self) -> list[Feature]:
        """A named feature is left out if the model drops it unseen, or if SQL cannot spell it."""
        if self.feature_names() is None:
            return self.features
        return [f for f in self.features if self.trace.limits[f].is_read and f.is_plain]

    def _member(self, member: Member, positions: dict[Feature, int]) -> Json:
        inputs = []
        for column, wanted in zip(member.columns, member.inputs, strict=True):
            described = describe_input(column, wanted, self.trace)
            if "value" not in described:
                assert column.feature is not None
                if column.feature not in positions:
                    raise UnsupportedModelError(
                        f"{column.changed_by} takes feature {column.feature.label}, which holds "
                        "neither numbers nor text; make it one of those in a view, and fit on that"
                    )
                described = {"feature": positions[column.feature]} | described
            inputs.append(described)
        options = member.model.options()
        options.pop("class_labels", None)
        return {"file": member.model.text(), "options": options, "inputs": inputs}

    def _arithmetic(self, whole: Prediction) -> Json:
        """Nothing, if the outputs are those of the only member."""
        is_own = not any(value.operation.inputs for value in whole.outputs)
        if is_own and len(self._members) == 1 and whole.decision is None:
            return {}
        steps = Steps()
        results = {"outputs": whole.outputs, "decision": whole.decision, "margins": whole.margins}
        keys: Json = {key: list(map(steps.position, own)) for key, own in results.items() if own}
        return keys | {"steps": steps.steps} | ({"task": "anomaly"} if whole.is_anomaly else {})

    def export(self) -> bytes:
        self.trace.finish()
        warn_of_nulls(self.trace)
        is_named = self.feature_names() is not None
        read = self.features_read()
        features = [describe_feature(f, self.trace.limits[f], is_named=is_named) for f in read]
        positions = {feature: position for position, feature in enumerate(read)}
        libraries = (LIBRARY_NAMES[type(member.model).__name__] for member in self._members)
        keys: Json = {
            "format": "gpuforest",
            "version": 2,
            "library": ", ".join(dict.fromkeys(libraries)),
            "features": features,
        }
        if any(each.categories and not each.is_text for each in read):
            keys["array_categories"] = "names"
        if self._prediction.classes is not None:
            keys["class_labels"] = [label_text(label) for label in self._prediction.classes]
        keys |= self._arithmetic(self._prediction)
        keys["members"] = [self._member(member, positions) for member in self._members]
        return compact(keys) + b"\n"

    def columns_read(self, sample: Any) -> Any:
        if self.feature_names() is None:
            return sample
        return _frames.take_columns(sample, [each.position for each in self.features_read()])

    def answers(self, sample: Any) -> list[Answer]:
        """The sample must be the one that it was made with."""
        whole, answers = self._prediction, []
        outputs = _own_outputs(self.fitted, sample, is_anomaly=whole.is_anomaly)
        if outputs is not None:
            exact = exact_answer(OUTPUTS if whole.classes is None else PROBABILITIES, outputs)
            answers.append(Answer(exact.function, outputs, exact.tolerance + spread(whole.outputs)))
        if whole.classes is not None and not isinstance(unwrapped(self.fitted), Average):
            labels = [label_text(label) for label in whole.classes]
            predicted = np.ravel(self.fitted.predict(sample))
            winners = as_table([labels.index(label_text(label)) for label in predicted])
            is_in_doubt = possible_winners(whole.decision or whole.outputs).sum(axis=0) > 1
            answers.append(Answer(CLASS, winners, as_table(is_in_doubt) * len(labels)))
        return answers
