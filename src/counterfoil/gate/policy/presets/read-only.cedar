// Read-only: the agent may look, and may change nothing.
// This is an allow list: whatever no rule permits is denied.

// Claude Code's reading and planning tools, and MCP tools and Python steps that change nothing.
// A hook cannot see which MCP tools those are: list them under [risk] low in your own counterfoil.toml.
@id("read-only tools")
permit (principal, action, resource)
when { context.risk == "low" };

// Commands that cannot write or start a program, whatever their options. A command is `plain`
// if no folder or assignment comes before its program, so ./ls and PATH=. ls do not pass.
@id("reading commands")
permit (principal, action, resource)
when {
  ["ls", "cat", "head", "tail", "wc", "grep", "pwd", "cd", "echo", "stat", "diff", "du", "cut", "tr"]
    .contains(context.program) &&
  context.plain
};

@id("reading git")
permit (principal, action, resource)
when {
  context.typed == "git status" || context.typed like "git status *" ||
  context.typed == "git log" || context.typed like "git log *" ||
  context.typed == "git diff" || context.typed like "git diff *" ||
  context.typed == "git show" || context.typed like "git show *"
}
unless { context.typed like "* --ou*" || context.typed like "* --ext*" || context.typed like "*$*" };

@id("no redirection into files")
@reason("This run may only read.")
forbid (principal, action, resource)
when { context.shell && context.access == "write" };
