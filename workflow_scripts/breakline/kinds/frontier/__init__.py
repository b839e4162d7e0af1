"""Maps where two or three axes together break a program."""
