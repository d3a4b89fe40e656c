"""How a file becomes its stored form, as far as the builder and deployment share it."""
