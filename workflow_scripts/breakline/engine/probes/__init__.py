"""Trials that run again: after a change, on other hosts, or under a tool; and what they show."""
