"""`weather-gru`: tomorrow's high and the chance of rain in Seattle. `demand-gru`: a day of hourly rides."""

from recipes import fit, publish
from seqviz import paths
from seqviz.data.corpora.demand import DEMAND, hourly_demand
from seqviz.data.corpora.weather import WEATHER
from seqviz.data.typed_rows import as_typed

NOTES = (
    "It reads each day's high and low (°C), rain (mm) and wind (m/s). It is not told the date.",
    "It is only a little better than “as today”: one station's past says little about the front that comes next.",
    "It learned two years of one mild city, so it does not suit other climates or units. The samples are invented.",
)
DEMAND_NOTES = (
    "It reads a week of hourly rides and temperatures, with the hour and the day, and forecasts the next 24 hours.",
    "Its data is generated, with no holidays or events, so real demand is harder than this.",
    "Part of each forecast is a linear function of the week's rides, which does not pass through the gates.",
)


def weather() -> None:
    corpus = WEATHER.load(paths.data())
    publish("weather-gru", fit(corpus, cell="gru", hidden=32, epochs=10), [corpus], notes=NOTES)


def demand() -> None:
    corpus, weeks = DEMAND.load(paths.data()), hourly_demand(seed=1)
    samples = [as_typed(weeks[start : start + 168]) for start in (5 * 168 + 6, 20 * 168 + 114, 30 * 168 + 160)]
    publish("demand-gru", fit(corpus), [corpus], notes=DEMAND_NOTES, samples=samples)


RECIPES = {"weather-gru": weather, "demand-gru": demand}
