"""Which of many hosts, GPUs, variables, packages or other items make a program fail."""
