// Careful coding: ordinary work in the project is free, and what is hard to undo needs a person.
// This is a deny list. It stops mistakes, and not an agent that writes a script to get round it.

@id("ordinary work")
permit (principal, action, resource);

@id("credentials")
@reason("Credentials are not needed for this work.")
forbid (principal, action, resource)
when {
  context.path like "*/.ssh" || context.path like "*/.ssh/*" ||
  context.path like "*/.aws" || context.path like "*/.aws/*" ||
  context.path like "*/.gnupg" || context.path like "*/.gnupg/*" ||
  context.path like "*/.netrc" || context.path like "*/.env" || context.path like "*/.env.*"
}
unless { context.path like "*.example" || context.path like "*.sample" }
unless { context.program == "echo" && context.access == "read" };

@id("root")
@reason("This run may not act as another user.")
forbid (principal, action, resource)
when { ["sudo", "doas"].contains(context.program) };

// With @ask, a forbid holds unless a person approves the call.
@id("outside the project")
@ask("It changes a file outside the project.")
forbid (principal, action, resource)
when {
  !context.in_project &&
  (context.access == "write" || (context.program == "sed" && context.words.contains("-i")) ||
   ["rm", "mv", "cp", "chmod", "chown", "tee", "dd"].contains(context.program))
}
unless { context.target like "/tmp/*" || context.target like "/private/tmp/*" };

@id("git's own files")
@ask("It changes git's hooks or settings, which can run programs.")
forbid (principal, action, resource)
when { context.access == "write" && context.path like "*/.git/*" };

@id("hard to undo")
@ask("It publishes work, or throws some away.")
forbid (principal, action, resource)
when {
  context.command like "git push*" || context.command like "git clean*" ||
  (context.command like "git reset*" && context.words.contains("--hard")) ||
  (context.program == "rm" && context.words.containsAny(["-r", "-R", "--recursive"])) ||
  context.command like "npm publish*" || context.command like "twine upload*"
};

@id("network")
@ask("It reaches another machine.")
forbid (principal, action, resource)
when { ["curl", "wget", "ssh", "scp", "rsync", "nc"].contains(context.program) };

// A policy that does not say what becomes of such a command denies it.
@id("unreadable command")
@ask
forbid (principal, action, resource)
when { context.unreadable };
