"""What the supervisor knows about each kind of agent."""
