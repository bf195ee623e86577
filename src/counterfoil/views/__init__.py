"""Terminal and JSON renderings of runs. No store."""
