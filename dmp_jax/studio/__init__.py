"""`dmp studio`: a local page to mark, track and correct in."""
