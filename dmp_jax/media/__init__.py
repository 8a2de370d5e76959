"""Video and image files. NumPy only, no JAX."""
