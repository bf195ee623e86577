"""The one place that decides whether an action may happen, and records it."""
