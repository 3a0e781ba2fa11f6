"""The choices that tasks take when they read an input. They stand apart so that help need not load PyTorch."""

from pydantic import Field

from seqviz.errors import Spec

SHORT_TEXT = 60  # the tokens that `predict` and `preview` write


class Sampling(Spec):
    temperature: float = Field(
        default=0.8,
        title="Temperature",
        description="0 always takes the likeliest token; higher is wilder.",
        ge=0,
        le=3,
    )
    top_k: int = Field(
        default=0, title="Top k", description="Choose among only this many tokens; 0 for all.", ge=0, le=1000
    )
    seed: int = Field(default=0, title="Seed", description="The same seed gives the same text.", ge=0, le=2**31 - 1)


class Continuation(Sampling):
    length: int = Field(
        default=0,
        title="Length",
        description="How many tokens to write after the prompt; 0 only reads it.",
        ge=0,
        le=2000,
        json_schema_extra={"suggested": SHORT_TEXT},
    )


class ForecastOptions(Spec):
    hold_back: int = Field(
        0, ge=0, le=1_000, title="Hold back", description="The last rows are not read, but shown as what happened."
    )


ALL: tuple[type[Spec], ...] = (Continuation, ForecastOptions)
"""Together they have the fields of every task's `Options`."""
