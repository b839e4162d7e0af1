"""Watches a running trial: its processes, memory, GPUs, output and stacks."""
