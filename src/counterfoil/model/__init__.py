"""Entry types, run state, the reducer, money and errors. No I/O."""
