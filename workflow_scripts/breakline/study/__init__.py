"""Study files: schema, expressions, and the expansion of a matrix into rows."""
