"""The loopback server that stands between an agent and its model provider."""
