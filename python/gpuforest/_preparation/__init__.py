"""Finds what a pipeline's steps do to each raw feature, so that the server can undo them.

The steps are black boxes, except for those that only arrange other steps (transformers.py). The
work has three passes:

1. Forward, from the raw features (features.py) through each step (step.py) to the tree models. A
   step is run on made-up rows, which shows the one column that each of its outputs depends on, and
   what it refuses. A column that comes from a category has a list of values, which are all tried.
2. Backward, for columns of numbers. The trees' thresholds are cuts in the last step's output.
   Bisection finds where the step's input crosses them, and those are cuts for the step before
   (bisection.py).
3. Forward again. Each category of a raw feature, or each interval between its cuts, is now known to
   give the trees one value (columns.py). The file lists those (inputs.py).

Whether a raw feature is a category, and its names, are learned on the way. The first pass then
starts again.
"""
