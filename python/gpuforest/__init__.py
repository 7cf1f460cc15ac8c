"""Puts fitted tree ensembles into PostgreSQL's gpuforest extension."""

from gpuforest._sklearn import export

__all__ = ["export"]
