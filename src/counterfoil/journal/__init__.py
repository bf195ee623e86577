"""Appending and reading entries and payloads, leases and migrations."""
