"""What the owner's code puts around a text: start and end tokens, and padding to a length."""

import string
from dataclasses import dataclass

from seqviz.data.rules import Rules
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError
from seqviz.formats.foreign import text
from seqviz.formats.foreign.ledger import Ledger, Stake
from seqviz.formats.foreign.plan import Plan

COMMON_LENGTHS = (*range(1, 33), 35, *range(40, 101, 10), 48, 64, 75, 120, 128, 150, 200, 250, 256, 300, 400, 500, 512)
SIDES = ("before", "after")


@dataclass(frozen=True)
class Needs:
    """All that the frame of a text depends on in the rest of the model."""

    keras: bool
    steps: int | None  # the length that the model was built for
    predicts_next: bool
    has_prediction: bool
    masked: bool  # every layer skips padding
    half_masked: bool  # the lower layers skip it and the rest read it
    either_side: bool  # it reads zeros there, and pools them

    @classmethod
    def of(cls, plan: Plan) -> "Needs":
        masking = plan.masking
        return cls(
            keras=plan.contents.keras is not None,
            steps=plan.contents.steps,
            predicts_next=plan.predicts == "next-token",
            has_prediction=plan.predicts != "none",
            masked=masking is not None and not masking.layers,
            half_masked=masking is not None and masking.layers > 0,
            either_side=masking is not None and masking.zeros and masking.layers == len(plan.wiring.layers),
        )


def tokenizer_of_ids(plan: Plan, ledger: Ledger) -> Tokenizer | None:
    """A model with no vocabulary needs a tokenizer only to drop the ids that it masks, or may mask."""
    needs = Needs.of(plan)
    if ledger.corrections.padding in SIDES:
        raise InputError("Only text is padded, and this model has no vocabulary. Give one, or pad the ids yourself.")
    ledger.choose("padding", "masked" if needs.masked else "none")
    if not needs.masked and not ledger.is_open("text"):
        return None
    rules = Rules(separators=string.whitespace + ",;", masked=needs.masked)
    return Tokenizer(kind="word", vocabulary=tuple(map(str, range(plan.wiring.rows))), unknown=None, rules=rules)


@dataclass(frozen=True)
class Reserved:
    """The ids of a vocabulary that stand for no text."""

    rows: int
    special: dict[str, int]
    unnamed: list[int]

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "Reserved":
        return cls(len(tokenizer), text.special_ids(tokenizer.vocabulary), text.unnamed_ids(tokenizer.vocabulary))


def frame(rules: Rules, reserved: Reserved, needs: Needs, ledger: Ledger) -> Rules:
    """`rules` with the frame added. A layer inside the model has stated its own, and set `rules.truncate`."""
    start, end = (_marker(role, rules, reserved, needs, ledger) for role in ("start", "end"))
    padding = _padding(rules, reserved, needs, ledger)
    length = _length(padding, rules, needs, ledger)
    filler = 0
    if padding != "none" and not (needs.keras and (needs.masked or needs.half_masked)):
        filler = ledger.choose("padding_id", reserved.special.get("padding", 0), (0,))
    return rules.replace(
        start_id=start,
        end_id=end,
        padding=padding if padding in SIDES else None,
        length=length or 0,
        truncate=_truncate(rules, needs, ledger) if length else None,
        filler=text.checked_id(filler, reserved.rows),
        masked=needs.masked,
    )


def _marker(role: str, rules: Rules, reserved: Reserved, needs: Needs, ledger: Ledger) -> int | None:
    choices: list[int | str] = ["none"]
    if role in reserved.special:
        choices.append(reserved.special[role])
    elif role == "start" and reserved.unnamed[:3] == [0, 1, 2]:  # as in Keras's IMDB and Reuters data
        choices.append(1)
    if len(choices) == 1 or needs.predicts_next or rules.truncate:
        index = ledger.choose(f"{role}_id", choices[0], choices)
    else:
        index = ledger.ask(f"{role}_id", "text", f"Does your code put an id at the {role} of each text?", choices)
    return text.checked_id(index, reserved.rows)


def _padding(rules: Rules, reserved: Reserved, needs: Needs, ledger: Ledger) -> str:
    if needs.half_masked and ledger.corrections.padding == "masked":  # that is known, and does not say where
        ledger.corrections = ledger.corrections.replace(padding=None, mask_zero=True)
    if needs.masked:
        return ledger.choose("padding", "masked")
    if rules.truncate:
        return ledger.choose("padding", "after" if rules.length else "none")
    question = "Does your code pad each text, so that the model reads the padding? If so, also give length."
    if needs.predicts_next:
        if 0 in reserved.unnamed:
            return ledger.ask("padding", "text", question, ("before", "none") if needs.steps else ("none", "before"))
        return ledger.choose("padding", "none", ("before",))

    sides = SIDES[:1] if needs.either_side else SIDES if needs.keras else SIDES[::-1]
    if needs.steps and needs.either_side:
        return ledger.choose("padding", sides[0], ("none",))
    if needs.steps:
        return ledger.ask(
            "padding", "text", f"On which side is a text padded to {needs.steps} steps?", sides, ("none",)
        )
    has_filler = needs.half_masked or "padding" in reserved.special or 0 in reserved.unnamed
    if not has_filler or not (needs.keras or needs.has_prediction):
        return ledger.choose("padding", "none", sides)
    stake: Stake = "text" if needs.keras else "prediction"  # PyTorch pads after the steps that a trace shows
    return ledger.ask("padding", stake, question, ("none", *sides))


def _length(padding: str, rules: Rules, needs: Needs, ledger: Ledger) -> int | None:
    built_for = rules.length or needs.steps
    if padding == "none" and needs.predicts_next:
        return None
    if built_for and padding != "none":
        return ledger.choose("length", built_for)
    if padding in SIDES:
        return ledger.ask("length", "text", "To how many steps is each text padded?", ())
    return ledger.choose("length", None, COMMON_LENGTHS)


def _truncate(rules: Rules, needs: Needs, ledger: Ledger) -> str:
    if rules.truncate or needs.predicts_next:
        return ledger.choose("truncate", rules.truncate or "before")
    question = "Does a text that is too long lose its front (before), as in Keras's pad_sequences, or its end (after)?"
    return ledger.ask("truncate", "text", question, SIDES if needs.keras else SIDES[::-1])
