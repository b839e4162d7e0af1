"""Which version brought a failure, and which cured it. Pure."""
