"""The jobs behind the commands, on plain objects."""
