"""What every network returns."""

from typing import NamedTuple

from jaxtyping import Array, Float, Int


class Answer(NamedTuple):
    """A network's view of a batch of videos.

    Attributes:
        logit: The log odds that a video is positive.
        votes: The log odds that training pulls towards the label, one for each part that decides.
        path: The likeliest (x, y) of the target in each frame, if the network tracks.
    """

    logit: Float[Array, " B"]
    votes: Float[Array, "B parts"]
    path: Int[Array, "B T 2"] | None = None
