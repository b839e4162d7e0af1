"""What the `breakline` command does; cli.py holds its options."""
