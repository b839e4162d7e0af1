"""The figures. Importing a module here loads matplotlib and seaborn, which takes seconds."""
