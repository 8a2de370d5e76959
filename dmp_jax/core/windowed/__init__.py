"""Our tracker: each object is followed in a window of its own, with its own memory."""
