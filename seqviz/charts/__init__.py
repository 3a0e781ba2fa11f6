"""Tables in, Altair charts out."""

import altair as alt

Layered = alt.LayerChart | alt.FacetChart
"""What `alt.layer` returns."""
