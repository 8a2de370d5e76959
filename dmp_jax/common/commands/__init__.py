"""What the command lines of both packages are built from. Only they import this."""
