"""The `pathtracker` command."""
