"""Finds where a metric leaves its trend, among the rows of a grid."""
