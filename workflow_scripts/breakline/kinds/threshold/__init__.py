"""Searches each row along one axis."""
