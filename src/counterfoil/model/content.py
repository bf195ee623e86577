"""Content on its way into a payload."""

from counterfoil.model.entries import JSON_MEDIA, TEXT_MEDIA
from counterfoil.model.record import Record

PAYLOAD_BYTES_MAX = 256 * 2**20


class Content(Record, frozen=True):
    data: bytes
    media: str = JSON_MEDIA


def text_content(text: str) -> Content:
    # Lone surrogates have no UTF-8 form, so they are kept in the nearest one.
    return Content(text.encode(errors="surrogatepass"), TEXT_MEDIA)


Contents = dict[str, Content]
