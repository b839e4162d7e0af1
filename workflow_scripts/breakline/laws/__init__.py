"""Every fit of a formula to passes and failures. Pure."""
