"""The settings: what they are, how they are read, and the commented file that `init` writes."""
