"""Files in and out: frames, masks, overlays and result folders. NumPy only, no JAX."""
