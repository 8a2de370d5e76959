"""TFDS builders, and the loader that samples training clips from them."""
