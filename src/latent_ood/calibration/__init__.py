"""From scores to verdicts. Nothing here knows a text or a file."""
