"""Counterfoil supervises an AI agent and keeps a durable, signed journal of its run.

The names in `__all__` are the whole public Python API. Every other module is private.
"""

from counterfoil.model.errors import Error

__version__ = "0.1.0"
__all__ = ["Error", "__version__"]
