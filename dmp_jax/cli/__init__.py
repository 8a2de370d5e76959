"""The `dmp` command. Only this package reads flags; heavy imports wait until a command runs."""
