import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.masking import Masker, SharedMasker

MASKER = Masker()
FILLER = "Zq7x" * 10
# (what comes before, the secret, what comes after). Built from parts, so that no scanner takes them for real.
SECRETS = [
    ("", "sk-ant-" + FILLER, ""),
    ("", "sk-proj-" + FILLER, ""),
    ("", "sk_live_" + FILLER, ""),
    ("", "ghp_" + FILLER, ""),
    ("", "xoxb-" + FILLER, ""),
    ("", "AKIA" + "Q7" * 8, ""),
    ("", "AIza" + FILLER, ""),
    ("", f"eyJ{FILLER}.eyJ{FILLER}.{FILLER}", ""),
    ("-----BEGIN RSA " + "PRIVATE KEY-----", f"\n{FILLER}\n{FILLER}+/=\n", "-----END"),
    ("postgres://app:", "hunter2", "@db/app"),
    ("curl -H 'Authorization: Bearer ", FILLER, "'"),
    ("export DB_PASSWORD=", "hunter22", " next"),
    ("AWS_SECRET_ACCESS_KEY=", FILLER, ""),
    ('{"password": "', "hunter22", '"}'),
    ("api_key = '", FILLER, "'"),
    ("password: ", "hunter2hunter2", ""),
    ("password: ", "correcthorse", ""),
    ("api_key = ", FILLER, ""),
    ("Server=x;Password=", "secret", ";"),
    ("//registry.test/:_authToken=", FILLER, ""),
    ('{"token": "', FILLER, '"}'),
    ("Authorization: ", FILLER, ""),
    ('password="', "correct horse battery", '"'),
    ("login --token ", FILLER, ""),
    ("https://example.test/?a=1&api_key=", FILLER, "&b=2"),
]


@pytest.mark.parametrize("encodings", [0, 1, 2])
@pytest.mark.parametrize(("before", "secret", "after"), SECRETS)
def test_a_secret_is_masked_visibly_however_deep_in_json(before, secret, after, encodings):
    text = f"first line\n{before}{secret}{after}"
    for _ in range(encodings):
        text = json.dumps(text)
    masked, found = MASKER.mask(text.encode())
    text = masked.decode()
    for _ in range(encodings):
        text = json.loads(text)
    kind = text.partition("[masked:")[2].partition("]")[0]
    assert (text, found) == (f"first line\n{before}[masked:{kind}]{after}", 1)


@pytest.mark.parametrize(
    "text",
    [
        "the task-management-and-planning-system",
        "token = read_token(request)",
        "def connect(password: str, api_key=api_key):",
        "export API_KEY=$MY_SECRET_KEY",
        'password: "{{ vault_password }}"',
        "https://example.test:8080/a@b",
        '{"max_tokens": 128000, "input_tokens": 1234567}',
        "commit 4dbba61f77713c5a3d18d3ae1b786e6c24ae5920",
        "Authorization: Bearer <your token>",
    ],
)
def test_look_alikes_are_left_alone(text):
    assert MASKER.mask(text.encode()) == (text.encode(), 0)


def test_the_environments_secrets_are_masked_by_value():
    masker = Masker()
    masker.learn_environment({"MY_TOKEN": 'pä"ss\\word', "KEY_FILE": "settings.key", "EDITOR": "some-editor"})
    sentence = 'pä"ss\\word settings.key some-editor'
    for text in (sentence, json.dumps(sentence), json.dumps(sentence, ensure_ascii=False)):
        assert masker.mask(text.encode())[0].strip(b'"') == b"[masked:MY_TOKEN] settings.key some-editor"


def test_a_server_masks_a_requests_secrets_in_a_batch_too():
    masker, batch = SharedMasker(), [b"plain", b"open sesame"]
    with masker.knowing({b"open sesame": "DOOR"}):
        assert masker.mask_each(batch) == {1: (b"[masked:DOOR]", 1)}
    assert masker.mask_each(batch) == {}


def test_a_known_value_hides_no_label_and_splits_no_escape():
    masker = Masker()
    masker.learn_environment({"DB_PASSWORD": "password", "API_KEY": "not-needed"})
    assert b"hunter2" not in masker.mask(b'{"password":"hunter2hunter2"}')[0]
    assert json.loads(masker.mask(json.dumps("a\not-needed").encode())[0]) == "a[masked:API_KEY]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_SECRET", "/Zq7xZq7x"),
        ("PIN_PASSWORD", "12345678"),
        ("MYSQL_PWD", "Zq7xZq7x"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team-Key: Zq7xZq7x"),
    ],
)
def test_unusual_credentials_in_the_environment_are_learnt(name, value):
    masker = Masker()
    masker.learn_environment({name: value, "MAX_TOKEN": "10000000", "PWD": "/", "TOKEN_HOME": "/usr/bin/env"})
    assert masker.mask(f"{value[-9:]} 10000000 /usr/bin/env".encode())[1] == 1


pieces = st.sampled_from(
    [*(part for secret in SECRETS for part in secret), '"', "\\", "\n", "é", " ", "PASSWORD", ": "]
)
sentences = st.lists(pieces, max_size=6).map("".join)


@given(st.dictionaries(sentences, sentences | st.integers() | st.lists(sentences), max_size=3), st.booleans())
def test_json_stays_json(value, spaced):
    text = json.dumps(value, separators=(", ", ": ") if spaced else (",", ":"))
    assert isinstance(json.loads(MASKER.mask(text.encode())[0]), dict)
