import pytest

from counterfoil import Error, jsonio, open_run


def test_steps_within_steps_are_refused_before_pythons_own_limit():
    with open_run("deep") as run:

        def nested(levels):
            return levels and 1 + run.step("inner", nested, levels - 1)

        assert nested(100) == 100
        with pytest.raises(Error, match="nested more than 100 deep"):
            nested(101)


@pytest.mark.parametrize("depth", [jsonio.DEPTH_MAX - 1, jsonio.DEPTH_MAX + 1])
def test_an_argument_or_an_exception_that_is_too_deep_to_record_does_not_fail_its_step(shell, depth):
    deep = []
    for _ in range(depth):
        deep = [deep]

    def refuse(value):
        raise ValueError("too deep", value)

    with open_run("deep") as run, pytest.raises(ValueError):
        run.step("parse", refuse, deep)
    assert [step["status"] for step in shell.show()["steps"]] == ["error"]
