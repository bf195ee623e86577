"""One thin module per command group. Heavy imports are lazy, to keep start-up quick."""
