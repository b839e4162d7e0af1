"""What a study's stored trials show, whatever its kind."""
