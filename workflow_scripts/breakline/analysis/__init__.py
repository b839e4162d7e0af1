"""Boundaries, laws, leaks, forecasts and comparisons. Pure."""
