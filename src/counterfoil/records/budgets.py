"""Changes the budget of a live run, from another process."""

from counterfoil.home import Home
from counterfoil.model.state import Run
from counterfoil.records import queries
from counterfoil.records.writing import acting_user, open_for_writing


def raise_budget(home: Home, reference: str, limit: int) -> Run:
    with queries.open_store(home) as store, store.read() as reader:
        run_id = queries.find_run(reader, reference).id
    with open_for_writing(home) as opened:
        return opened.attempts.raise_budget(run_id, limit, acting_user())
