"""Takes a whole model apart into tree models, and the arithmetic that joins their answers."""
