"""An HTTP proxy on loopback. It tunnels to the local ports that it is given, and refuses all else."""

import contextlib
import select
import socket
import socketserver
import threading


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        method, target, *_ = [*self.rfile.readline().decode().split(), "", ""]
        while self.rfile.readline().strip():
            pass
        self.server.asked.append((method, target))
        if method != "CONNECT" or target not in self.server.tunnels:
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", self.server.tunnels[target])) as onward:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: onward, onward: self.connection}
            with contextlib.suppress(OSError):
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.asked, self.tunnels = [], {}
        self.address = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
