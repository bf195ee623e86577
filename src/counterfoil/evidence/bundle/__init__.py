"""Our own files: the bundle of one run, and the export of a period."""
