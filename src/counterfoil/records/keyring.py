"""The home's private keys. The signing key can be rotated; the log's and the person's are their identity."""

import os
from pathlib import Path

from counterfoil.evidence import keys
from counterfoil.evidence.keys import SigningKey
from counterfoil.home import Home, write_failure

SECRET_FILE_VARIABLE = "COUNTERFOIL_KEY_FILE"


def signing_key(home: Home) -> SigningKey:
    if secret_file := os.environ.get(SECRET_FILE_VARIABLE):
        return keys.read_key(Path(secret_file))
    return own_key(home, home.key_file)


def own_key(home: Home, path: Path) -> SigningKey:
    try:
        if not path.exists():
            home.create()
        return keys.read_or_make_key(path)
    except OSError as cause:
        raise write_failure(path, cause) from cause
