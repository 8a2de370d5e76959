"""Networks that turn a frame into a grid of features, and the files that hold their weights."""
