"""Outside formats, read into our model. No store."""
