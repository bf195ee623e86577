from counterfoil.capture.enforceable import require_enforceable
from counterfoil.capture.run_options import Limits, RunOptions
from counterfoil.capture.terms import Terms
from counterfoil.model.entries import RunLimits
from counterfoil.settings import Layers, Settings


def require_budget_holds(driver):
    """Raises what a run of this driver under a budget would be refused with."""
    options = RunOptions(driver.invocation, Limits(10**9), Layers(Settings(), Settings(), Settings()))
    require_enforceable(driver, options, Terms(None, None, RunLimits(), limits_spend=options.limits_spend))
