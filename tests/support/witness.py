"""A real `counterfoil witness`, with a home of its own."""

from tests.support.shell import Shell, finish


class RunningWitness:
    def __init__(self, root, log_key, name="witness.test/one"):
        root.mkdir(exist_ok=True)
        self._shell = Shell(root, "http://127.0.0.1:1")
        self._arguments = ["witness", "--name", name, "--log", log_key]
        self.start(0)

    def start(self, port=None):
        self._process = self._shell.start(
            *self._arguments, "--port", self.url.rpartition(":")[2] if port is None else port
        )
        self.url, self.key = self._process.stdout.readline().split()[-2:]

    def stop(self):
        self._process.terminate()
        finish(self._process)

    def close(self):
        self._shell.close()
