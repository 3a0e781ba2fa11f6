"""A cell's steps as a page to print and work by hand, and its answer key as another."""

from html import escape

from seqviz.lessons.by_hand import SmallCell, exercise
from seqviz.player.equations import worked
from seqviz.tracing.trace import Pass

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<style>
body {{ font: 11pt/1.45 system-ui, sans-serif; max-width: 48rem; margin: 1.5rem auto; padding: 0 1rem; color: #000; }}
h1 {{ font-size: 16pt; }} h2 {{ font-size: 12pt; margin: 1rem 0 0.3rem; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ border: 1px solid #888; padding: 0.15rem 0.6rem; text-align: left; white-space: nowrap; }}
.given {{ display: flex; flex-wrap: wrap; gap: 0 2.5rem; align-items: start; }}
.given td {{ text-align: right; }}
.step {{ width: 100%; }} .step td {{ height: {height}; }} .step .working {{ width: 100%; white-space: normal; }}
.step .result {{ min-width: 3.5rem; text-align: right; font-weight: 600; }}
section {{ break-inside: avoid; }}
</style>
<h1>{title}</h1>
{body}
</html>
"""
_RULES = (
    "Every state starts at 0. Round each result to two decimals, and go on from the rounded value. "
    "σ(a) = 1 / (1 + e<sup>−a</sup>), and ₋₁ marks the step before."
)


def worksheet(cell: SmallCell, units: int, seed: int, *, key: bool = False) -> str:
    """One page of HTML. The same arguments give the same numbers, and with `key` the working is filled in."""
    weights, layer_pass = exercise(cell, units, seed)
    title = f"{'Answer key' if key else 'Worksheet'} {seed}: {layer_pass.cell.title}, {units} unit{'s' * (units > 1)}"
    formulas = "<br>".join(escape(f"{row.symbol} = {row.formula}") for row in worked(layer_pass, 0, 0))
    table = weights.table().to_html(float_format=lambda value: f"{value:z.1f}".replace("-", "−"), border=0)
    second_bias = " Here b′ is 0." * ("b′" in formulas)
    body = [
        "" if key else "<p>Name: ______________________________</p>",
        f"<p>{_RULES}{second_bias}</p>",
        f'<div class="given"><div><h2>Weights</h2>{table}</div><div><h2>Equations</h2>{formulas}</div></div>',
        *(_step(layer_pass, step, units, key) for step in range(layer_pass.steps)),
    ]
    return _PAGE.format(title=title, body="\n".join(body), height="auto" if key else "1.7rem")


def _step(layer_pass: Pass, step: int, units: int, key: bool) -> str:
    assert layer_pass.inputs is not None
    by_unit = [worked(layer_pass, step, unit, products=True) for unit in range(units)]
    rows = [
        f'<tr><th>{escape(row.symbol)}<sub>{unit}</sub></th><td class="working">{escape(row.numbers) * key}</td>'
        f'<td class="result">{row.result * key}</td></tr>'
        for same_signal in zip(*by_unit, strict=True)
        for unit, row in enumerate(same_signal)
    ]
    x = f"{layer_pass.inputs[step, 0]:g}".replace("-", "−")
    return f'<section><h2>Step {step + 1}: x = {x}</h2><table class="step">{"".join(rows)}</table></section>'
