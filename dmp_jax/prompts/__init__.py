"""Masks, boxes and points, as users give them."""
