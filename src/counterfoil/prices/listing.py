"""What is known about one model."""

from typing import NamedTuple

from counterfoil.model.pricing import Price

USER_SOURCE = "user"


class Listing(NamedTuple):
    price: Price
    context_window: int | None = None
    max_output_tokens: int | None = None
    # For an estimated price, the sentence that tells the user how it was chosen.
    explanation: str | None = None
