"""Gives the server tests the shared fixtures. The Python package's tests load them the same way."""

pytest_plugins = ["support.fixtures"]
