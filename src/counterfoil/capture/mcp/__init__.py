"""The MCP proxy: a mediator that holds the rules, and a relay for each transport."""
