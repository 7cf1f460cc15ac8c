"""Puts fitted tree ensembles into PostgreSQL's gpuforest extension."""

from gpuforest._deploy import deploy
from gpuforest._errors import Difference, Error, MismatchError, UnsupportedModelError
from gpuforest._libraries import export

__all__ = ["Difference", "Error", "MismatchError", "UnsupportedModelError", "deploy", "export"]
