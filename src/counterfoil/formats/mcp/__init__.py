"""The Model Context Protocol's messages and HTTP headers, and its clients' configuration files."""
