"""Taking readings in: the reader of files, and the sources that feed it."""
