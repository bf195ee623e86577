"""Judges a tool call against a policy. Short rules become Cedar, so that one evaluator decides everything."""
