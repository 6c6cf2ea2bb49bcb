"""The jobs that users call, from Python and from the command line."""
