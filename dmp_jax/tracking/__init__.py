"""The public `Tracker`, its objects and points, and its saved state."""
