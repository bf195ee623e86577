import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.evidence.keys import read_key, read_or_make_key

# RFC 8032, test 1, whose thumbprint RFC 8037 gives.
SEED = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"
THUMBPRINT = "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"
PEM_BODY = "MC4CAQAwBQYDK2VwBCIEIJ1hsZ3v/VpguoRK9JLsLMREScVpezJpGXA7rAMcrn9g"


def test_first_uses_at_once_agree_on_one_private_key(tmp_path):
    with ThreadPoolExecutor(16) as pool:
        assert len({key.id for key in pool.map(read_or_make_key, [tmp_path / "signing.key"] * 16)}) == 1
    [path] = tmp_path.iterdir()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [SEED, f"\r\n{SEED.upper()}\r\n", "-----BEGIN {0}-----\r\n{1}\r\n-----END {0}-----\r\n"]
)
def test_a_secret_file_reads_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "key").write_bytes(text.format("PRIVATE KEY", PEM_BODY).encode(encoding))
    assert read_key(tmp_path / "key").id == THUMBPRINT


def test_a_secret_file_signs_in_place_of_the_homes_key(shell):
    (shell.folder / "secret").write_text(SEED)
    shell.environment["COUNTERFOIL_KEY_FILE"] = "secret"
    shell("run", "--", "true")
    assert not (shell.home / "signing.key").exists()
    assert stat.S_IMODE(shell.home.stat().st_mode) == 0o700
    assert shell("key").stdout == f"{THUMBPRINT}\n"

    del shell.environment["COUNTERFOIL_KEY_FILE"]
    shell("run", "--", "true")
    assert set(shell.json("verify")["signers"]) == {THUMBPRINT, shell.json("key")["id"]}
