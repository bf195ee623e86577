"""The Python API.

`opening`, `runs`, `tools`, `performing` and `scopes` import little, since an event loop may be the
one to load them. The rest is loaded by whichever thread opens the first run.
"""
