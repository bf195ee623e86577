"""Delegation tokens, what they grant, and who stands at the root of a chain."""
