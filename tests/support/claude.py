import json

from tests.support.requirements import claude_program


class Claude:
    """The real client, with telemetry off, behind a proxy that lets nothing leave the machine."""

    def __init__(self, shell, proxy):
        self.shell, self.program = shell, claude_program()
        shell.environment |= {
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
            "HTTPS_PROXY": proxy.address,
            "NO_PROXY": "localhost",
        }
        self.use_model(shell.environment["ANTHROPIC_BASE_URL"])

    def use_model(self, address):
        # By name, so that the gateway's own address is exempt from the proxy only if Counterfoil makes it so.
        self.shell.environment["ANTHROPIC_BASE_URL"] = self.by_name(address)

    @staticmethod
    def by_name(address):
        return address.replace("127.0.0.1", "localhost")

    def command(self, *arguments, options=()):
        return ["run", *options, "--", self.program, "-p", "fix the failing test", *arguments]

    def __call__(self, *arguments, options=(), code=0):
        return self.shell(*self.command(*arguments, options=options), code=code)

    def settings(self, values, name="settings.json", where=None):
        path = (where or self.shell.folder) / ".claude" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(values))
        return path
