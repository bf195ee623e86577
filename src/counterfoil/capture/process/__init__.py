"""Starting the agent and ending everything that it started."""
