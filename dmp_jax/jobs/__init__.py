"""A video from files to files."""
