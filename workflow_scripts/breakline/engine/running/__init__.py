"""The loop that asks for a trial, runs it and records it; and the jobs that run that loop."""
