"""Logging in: how a person's key comes to be bound to an OIDC identity."""
