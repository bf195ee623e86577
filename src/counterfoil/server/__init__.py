"""Servers that other machines talk to."""
