"""Reduces drafts as an import would, with no store."""

import hashlib
from collections.abc import Iterable

import msgspec

from counterfoil.masking import Masker
from counterfoil.model import reducer
from counterfoil.model.content import Draft
from counterfoil.model.entries import DEFAULT_PROJECT, FORMAT_VERSION, Entry, Envelope, PayloadRef
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import Origin


def fold(run: Run, drafts: Iterable[Draft], masker: Masker | None = None) -> dict[str, bytes]:
    """Returns their content by digest."""
    contents = {}
    for draft in drafts:
        refs = {}
        for role, content in draft.contents.items():
            data, secrets = (content.data, 0) if masker is None else masker.mask(content.data)
            refs[role] = PayloadRef(hashlib.sha256(data).hexdigest(), len(data), content.media, secrets)
            contents[refs[role].digest] = data
        envelope = Envelope(
            v=FORMAT_VERSION,
            project=DEFAULT_PROJECT,
            run=run.id,
            seq=run.count,
            type=draft.body.TYPE,
            time=run.started_at,
            prev=run.head,
            origin=Origin.IMPORT,
            attempt=draft.attempt,
            step=draft.step,
            body=msgspec.Raw(),
            payloads=refs,
        )
        reducer.apply(run, Entry(envelope, draft.body, run.head))
    return contents
