"""Compares what two runs wrote and printed."""
