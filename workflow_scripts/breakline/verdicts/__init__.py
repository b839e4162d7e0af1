"""Verdicts against a baseline, each with its reason. The tests behind them are in analysis/."""
