import gzip

import pytest

from counterfoil.evidence import packed
from counterfoil.evidence.lines import open_lines
from counterfoil.formats.prp.source import open_source
from counterfoil.model.errors import LimitExceeded

LINE = b"{}".ljust(2**16 - 1) + b"\n"


def lines_of_export(path):
    with open_lines(path) as file:
        return 1 + len(list(file.lines()))


def lines_of_stream(path):
    with open_source(path) as source:
        return len(list(source.values()))


@pytest.mark.parametrize("count", [lines_of_export, lines_of_stream])
@pytest.mark.parametrize("pack", [gzip.compress, packed.zstd.compress])
def test_a_file_that_unpacks_to_far_more_than_its_size_is_refused(tmp_path, monkeypatch, count, pack):
    monkeypatch.setattr(packed, "SPARE_BYTES", 4 * len(LINE))
    (path := tmp_path / "file").write_bytes(pack(LINE * 4))
    assert count(path) == 4
    path.write_bytes(pack(LINE * 64))
    with pytest.raises(LimitExceeded, match="unpacks to more than"):
        count(path)
    path.write_bytes(LINE * 64)
    assert count(path) == 64
