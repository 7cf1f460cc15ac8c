"""Puts fitted tree ensembles into PostgreSQL's gpuforest extension."""

from gpuforest._deploy import deploy
from gpuforest._errors import (
    ColumnDifference,
    Difference,
    Error,
    MismatchError,
    ModelWarning,
    UnsupportedConnectionError,
    UnsupportedModelError,
)
from gpuforest._export import export

__all__ = [
    "ColumnDifference",
    "Difference",
    "Error",
    "MismatchError",
    "ModelWarning",
    "UnsupportedConnectionError",
    "UnsupportedModelError",
    "deploy",
    "export",
]
