"""Which alerts go into the history, and so to the sinks."""
