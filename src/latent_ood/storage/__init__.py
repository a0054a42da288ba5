"""What is on disk: safe writes, the outputs of commands, and the cache."""
