"""Verdicts, pinned keys and rotation."""

import json
from contextlib import closing

import pytest

from counterfoil.evidence import verdicts
from counterfoil.evidence.authority.logins import jwk_id
from counterfoil.evidence.report import Fault, Finding, Report, Source
from counterfoil.evidence.trust import Trust, read_trust
from counterfoil.model.errors import BadInput
from tests.support.client import call
from tests.support.tokens import STRANGER, login_for
from tests.support.witness import RunningWitness
from tests.support.workbench import KEY, PERSON


def states(report):
    return {name: verdict["state"] for name, verdict in report["verdicts"].items()}


def test_a_history_signed_again_under_another_key_fails_only_against_pinned_keys(shell):
    shell("run", "--", "true")
    (shell.folder / "operator.json").write_text(shell("key", "export").stdout)
    shell("export", "last", "-o", "real.cf")
    shell.environment["COUNTERFOIL_HOME"] = str(shell.folder / "forger")
    shell("run", "--", "true")
    for kind in ("bundle", "behalf"):
        shell("export", "last", "--format", kind, "-o", "forged")
        assert states(shell.json("verify", "forged"))["signer"] == "shortfall"
        assert "class=signer" in shell("verify", "forged", "--trust", "operator.json", code=1).stderr
    shell("verify", "--trust", "operator.json", code=1)
    assert states(shell.json("verify", "real.cf", "--trust", "operator.json"))["signer"] == "holds"


def test_rotation_orphans_no_run(shell):
    shell("run", "--name", "old", "--", "true")
    (shell.folder / "before.json").write_text(shell("key", "export").stdout)
    with shell.live_run("--name", "across") as live:
        rotated = shell.json("key", "rotate")
        call(live)
    shell("run", "--", "true")
    (shell.folder / "after.json").write_text(shell("key", "export").stdout)
    assert shell.json("verify", "--trust", "after.json")["signers"] == sorted(rotated.values())
    for name in ("old", "across", "last"):
        shell("export", name, "-o", "run.cf")
        shell("verify", "run.cf", "--trust", "after.json")
    assert rotated["new"] in shell("verify", "run.cf", "--trust", "before.json", code=1).stdout


def test_strict_passes_only_when_all_five_verdicts_hold(shell, tmp_path):
    with closing(RunningWitness(tmp_path / "witness", shell.json("log")["key"])) as witness:
        (shell.home / "person.key").write_text(PERSON.seed.hex())
        login = login_for(PERSON.id)
        (shell.home / "login.json").write_text(
            json.dumps({name: getattr(login, name) for name in login.__struct_fields__})
        )
        shell("grant", "-o", "agent.grant")
        with shell.live_run("--grant", "agent.grant") as live:
            call(live)
        shell("log", "add-witness", witness.url, witness.key)
        shell("log", "submit")
    shell("export", "last", "-o", "run.cf")
    (shell.folder / "operator.json").write_text(shell("key", "export").stdout)
    (shell.folder / "witness.txt").write_text(witness.key)
    (shell.folder / "jwks.json").write_text(json.dumps({"keys": [STRANGER.public.jwk()]}))
    pins = {
        "signer": ["--trust", "operator.json"],
        "time": ["--trust", "witness.txt"],
        "authority": ["--trust-issuer", "https://issuer.test=jwks.json"],
    }
    for lacking in (None, *pins):
        given = [word for name, words in pins.items() if name != lacking for word in words]
        report = shell.json("verify", "run.cf", "--strict", *given, code=int(lacking is not None))
        assert [name for name, state in states(report).items() if state != "holds"] == [lacking] * (
            lacking is not None
        )


def test_a_call_in_doubt_is_a_shortfall_of_coverage(bench, shell):
    bench.sample_run()
    assert shell.json("verify")["verdicts"]["coverage"] == {
        "state": "shortfall",
        "summary": "1 call in doubt.",
    }


@pytest.mark.parametrize(
    "text",
    [
        KEY.id,
        json.dumps(KEY.public.jwk()),
        json.dumps({"keys": [{"jkt": KEY.id, "jwk": KEY.public.jwk()}]}, indent=2),
    ],
)
def test_a_key_file_reads_in_each_of_its_forms(tmp_path, text):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbf\r\n" + text.encode())
    assert read_trust([tmp_path / "keys"], {}).signers == {KEY.id} == {jwk_id(KEY.public.jwk())}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# nothing\n",
        "{}",
        "{",
        KEY.seed.hex(),
        json.dumps({"keys": [KEY.public.jwk(), KEY.public.jwk() | {"kty": "okp"}]}),
    ],
)
def test_a_key_file_that_would_pin_nothing_is_refused(tmp_path, text):
    (tmp_path / "keys").write_text(text)
    with pytest.raises(BadInput, match="keys") as refusal:
        read_trust([tmp_path / "keys"], {})
    assert KEY.seed.hex() not in str(refusal.value)


def test_a_flood_of_one_finding_hides_no_other():
    report = Report(Source.BEHALF, signers={"stranger"})
    for index in range(5000):
        report.add(Finding(Fault.DELEGATION, None, index, "forged"))
    verdicts.apply_trust(report, Trust(signers={KEY.id}))
    assert verdicts.weigh(report, Trust(signers={KEY.id}))[1].state == "fails"
