"""Files and frames: reading them as columns, and writing results."""
