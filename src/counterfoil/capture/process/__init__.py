"""Starting the agent and ending everything that it started."""

# Every descendant inherits this variable, so it finds orphans where the OS cannot hand them to us.
MARKER_VARIABLE = "COUNTERFOIL_TREE"
