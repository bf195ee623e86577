import contextlib
import itertools
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from counterfoil import web_client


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


@pytest.fixture(params=[200, 400])
def url(request):
    with HTTPServer(("127.0.0.1", 0), Sized) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{request.param}"
        server.shutdown()


def test_an_answer_is_whole_or_refused(url):
    most = web_client.ANSWER_BYTES_MAX
    assert len(web_client.request(f"{url}/{most}").body) == most
    with pytest.raises(web_client.Unreachable, match="more than 1 MiB"):
        web_client.request(f"{url}/{most + 1}")


def test_an_answer_that_keeps_coming_does_not_outlast_the_timeout(url, monkeypatch):
    monkeypatch.setattr(web_client, "time", SimpleNamespace(monotonic=itertools.count(0, 15).__next__))
    with pytest.raises(web_client.Unreachable, match="timed out"):
        web_client.request(f"{url}/{2**18}")
