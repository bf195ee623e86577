"""The supervisor and the paths by which it sees an agent act."""
