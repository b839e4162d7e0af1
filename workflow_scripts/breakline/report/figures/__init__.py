"""The figures. Importing a module here loads matplotlib, which is slow."""
