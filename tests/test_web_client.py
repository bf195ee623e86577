import contextlib
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from counterfoil import web_client
from tests.support.certificates import write_certificate


class Sized(BaseHTTPRequestHandler):
    """Answers /STATUS/SIZE."""

    def do_GET(self):
        _, status, size = self.path.split("/")
        self.send_response(int(status))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(bytes(int(size)))

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(handler, tls=None):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(params=[200, 400])
def url(request):
    with serving(Sized) as address:
        yield f"{address}/{request.param}"


@pytest.fixture(params=["http", "https"])
def tls(request, tmp_path, monkeypatch):
    if request.param == "http":
        return None
    certificate, key = write_certificate(tmp_path)
    monkeypatch.setattr(web_client, "tls_context", lambda: ssl.create_default_context(cafile=certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


def test_an_answer_is_whole_or_refused(url):
    most = web_client.ANSWER_BYTES_MAX
    assert len(web_client.request(f"{url}/{most}").body) == most
    with pytest.raises(web_client.Unreachable, match="more than 1 MiB"):
        web_client.request(f"{url}/{most + 1}")


def test_a_large_request_arrives_whole(tls):
    class Echo(Sized):
        def do_POST(self):
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\n\r\n" + self.rfile.read(int(self.headers["content-length"]))
            )

    sent = bytes(range(251)) * 1000
    with serving(Echo, tls) as address:
        assert web_client.request(address, sent).body == sent


@pytest.mark.parametrize(
    ("start", "drip", "end"),
    [
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\nslow: ", b"x", b"\r\n\r\n"),
        (b"HTTP/1.1 400 No\r\n\r\n", b"x", b""),
        (b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\n", b"x", b"\r\n\r\n"),
    ],
    ids=["interim", "header", "body", "trailer"],
)
def test_no_part_of_an_answer_can_trickle_past_the_timeout(tls, start, drip, end):
    class Trickling(Sized):
        def do_GET(self):
            with contextlib.suppress(OSError):
                for piece in (start, *[drip] * 3000, end):
                    self.wfile.write(piece)
                    time.sleep(0.005)

    with serving(Trickling, tls) as address, pytest.raises(web_client.Unreachable, match="timed out"):
        web_client.request(address, timeout_s=0.1)
