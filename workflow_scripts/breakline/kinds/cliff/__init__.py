"""Finds where a metric leaves its trend, along a searched axis."""
