"""Finds the versions that brought and cured a failure."""
