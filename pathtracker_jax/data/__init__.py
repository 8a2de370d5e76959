"""Videos in files: ours, the authors', and TFDS datasets."""
