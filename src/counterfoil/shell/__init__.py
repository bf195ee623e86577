"""Reads a shell script as the commands that it would run. What cannot be read for certain is said to be so."""
