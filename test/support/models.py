"""Small models in the plain forest format (docs/plain-format.md), as text for gpuforest_load."""

import json
import random
from typing import NamedTuple


class Split(NamedTuple):
    """`x[feature] <= threshold` goes left. Each child is a Split or a leaf's value."""

    feature: int
    threshold: float
    left: object
    right: object
    missing_left: bool = False


def tree(root):
    """The format's parallel arrays for nested Splits. Every leaf has a cover of 1."""
    nodes = []

    def add(child):
        node = {"left_child": -1, "right_child": -1, "feature": -1, "threshold": 0}
        node |= {"missing_left": False, "leaf_value": None, "cover": 1}
        position = len(nodes)
        nodes.append(node)
        if isinstance(child, Split):
            left, right = add(child.left), add(child.right)
            node.update(left_child=left, right_child=right, missing_left=child.missing_left)
            node.update(feature=child.feature, threshold=child.threshold)
            node["cover"] = nodes[left]["cover"] + nodes[right]["cover"]
        else:
            node["leaf_value"] = child
        return position

    add(root)
    return {key: [node[key] for node in nodes] for key in nodes[0]}


def plain_model(*roots, **keys):
    """A model of these trees. `keys` are the format's own, such as feature_names or link."""
    return json.dumps({"format": "gpuforest", "trees": [tree(root) for root in roots], **keys})


def constant_model(value, n_features=1, **keys):
    """Gives every row the same score, which tells a test which version answered."""
    return plain_model(value, n_features=n_features, **keys)


def random_model(n_features, trees=10, depth=4, outputs=1, seed=0, **keys):
    """Complete trees with thresholds in [0, 1) and leaves in [-1, 1)."""
    rng = random.Random(seed)

    def grow(levels):
        if levels == 0:
            values = [rng.uniform(-1, 1) for _ in range(outputs)]
            return values if outputs > 1 else values[0]
        left, right = grow(levels - 1), grow(levels - 1)
        return Split(rng.randrange(n_features), rng.random(), left, right, rng.random() < 0.5)

    return plain_model(*(grow(depth) for _ in range(trees)), n_features=n_features, **keys)
