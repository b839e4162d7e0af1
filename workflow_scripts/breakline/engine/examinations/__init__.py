"""Runs trials again under tools, and tells what those saw on the failing side alone."""
