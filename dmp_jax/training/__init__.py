"""Self-supervised training, and the `pmap` loop that runs any task."""
