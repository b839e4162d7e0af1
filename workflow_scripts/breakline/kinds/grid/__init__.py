"""Runs every row, and reads boundaries from neighbouring rows."""
