"""Breakline finds where and how a program breaks."""
