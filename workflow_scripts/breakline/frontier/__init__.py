"""Where passes end across two or three axes, and by what law. Pure."""
