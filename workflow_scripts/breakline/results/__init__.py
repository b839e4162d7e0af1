"""Stored results: from journals to trials, thresholds, findings and verdicts."""
