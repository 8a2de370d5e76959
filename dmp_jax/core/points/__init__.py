"""Points in `accurate` and `fast`: patches, their alignment, and the search by features."""
