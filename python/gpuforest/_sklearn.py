"""Writes scikit-learn's decision trees and random forests in the plain forest format."""

import json
from typing import Any

import numpy as np


def _tree(tree: Any, *, classifier: bool) -> dict[str, Any]:
    is_leaf = tree.children_left < 0
    values = tree.value[:, 0, :] if classifier else tree.value[:, :, 0]
    if values.shape[1] == (2 if classifier else 1):
        values = values[:, -1]
    return {
        "left_child": tree.children_left.tolist(),
        "right_child": tree.children_right.tolist(),
        "feature": np.where(is_leaf, -1, tree.feature).tolist(),
        "threshold": np.where(is_leaf, 0, tree.threshold).tolist(),
        "leaf_value": [v if leaf else 0 for v, leaf in zip(values.tolist(), is_leaf, strict=True)],
        "missing_left": tree.missing_go_to_left.tolist(),
        "cover": tree.weighted_n_node_samples.tolist(),
    }


def export(model: Any) -> bytes:
    """The file that gpuforest_load() takes for a fitted tree or forest."""
    classifier = hasattr(model, "classes_")
    document = {
        "format": "gpuforest",
        "version": 1,
        "library": "scikit-learn",
        "n_features": model.n_features_in_,
        "input_precision": "float32",
        "class_labels": model.classes_.tolist() if classifier else None,
        "combine": "average",
        "trees": [
            _tree(each.tree_, classifier=classifier)
            for each in getattr(model, "estimators_", [model])
        ],
    }
    return json.dumps(document, separators=(",", ":")).encode()
