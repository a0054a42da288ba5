"""From a source (a preset, hub id, file, folder or Python object) to texts, labels and seeded splits."""
