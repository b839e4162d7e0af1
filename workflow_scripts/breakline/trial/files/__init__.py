"""Gives each trial its own files, and records which of the user's it used."""
