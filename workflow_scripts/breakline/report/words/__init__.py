"""Claims as sentences. Nothing reads these back."""
