"""The steps of the workflow. Each rule runs one of them."""
