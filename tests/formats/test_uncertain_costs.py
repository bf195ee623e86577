"""A cost that was not certain does not become so by being exported and imported."""

import pytest

from counterfoil.formats.atif import writing as atif
from counterfoil.formats.logs.run_view import RunView
from counterfoil.formats.otlp import writing as otlp
from counterfoil.formats.plumbline import writing as plumbline
from counterfoil.model.entries import Charge
from counterfoil.model.pricing import Estimate
from tests.support import history
from tests.support.logs import read_runs


@pytest.mark.parametrize("write", [otlp.write, atif.write, plumbline.write])
def test_only_an_exact_cost_comes_back_as_known(bench, tmp_path, write):
    calls = [
        history.model_call(5, name="in-house"),
        history.model_call(5, name="in-house", estimate=Estimate.PRICE),
        history.model_call(5, name="gpt-4o", estimate=Estimate.PARTIAL),
        *(
            history.model_call(5, name=name) | {"charge": Charge(5, history.USAGE, incomplete=True)}
            for name in ("gpt-4o", "in-house")
        ),
    ]
    run = bench.journal.current(history.store(bench, *calls))
    (tmp_path / "export").write_bytes(b"".join(write(RunView(run, lambda digest: None))))

    (again,) = read_runs(tmp_path / "export")

    charges = [step.charge for step in again.run.steps]
    assert [None if each.incomplete else each.cost for each in charges] == [5, None, None, None, None]
