"""The `dmp` command. Heavy imports wait until a command runs."""
