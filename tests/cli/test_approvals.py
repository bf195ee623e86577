"""What the person who approves is shown."""

import pytest

from counterfoil.gate.requests import Pending
from tests.support.scene import staging

ANY = "(principal, action, resource)"


@pytest.mark.parametrize(
    ("annotations", "why"),
    [
        (['@id("large") @ask("It is over\\u{1b} 50 dollars.")'], "It is over\x1b 50 dollars."),
        (['@id("large") @ask'], None),
        (['@id("large") @ask("One.")', '@id("large") @ask("Another.")'], None),
    ],
)
def test_a_waiting_call_has_the_words_of_its_rule(shell, annotations, why):
    rules = shell.folder / "rules.cedar"
    rules.write_text("\n".join([f"permit{ANY};", *(f"{each} forbid{ANY};" for each in annotations)]))
    with staging(shell.home) as scene:
        run = scene.start("ticket", policy=(str(rules),))
        assert isinstance(scene.asks("refund", {"cents": 9900}), Pending)
        [call] = shell.json("approvals")
        screen = shell("approvals").stdout
    assert [call[each] for each in ("run", "step", "name", "rule", "why")] == [run, 0, "refund", "large", why]
    assert ("Rule      large\nWhy       It is over\\x1b 50 dollars.\n" in screen) == bool(why)
