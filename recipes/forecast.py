"""`weather-gru`: tomorrow's high and the chance of rain in Seattle."""

from recipes import fit, publish
from seqviz import paths
from seqviz.data.corpora.weather import WEATHER

NOTES = (
    "It reads each day's high and low (°C), rain (mm) and wind (m/s). It is not told the date.",
    "It is only a little better than “as today”: one station's past says little about the front that comes next.",
    "It learned two years of one mild city, so it does not suit other climates or units. The samples are invented.",
)


def weather() -> None:
    corpus = WEATHER.load(paths.data())
    publish("weather-gru", fit(corpus, cell="gru", hidden=32, epochs=10), [corpus], notes=NOTES)


RECIPES = {"weather-gru": weather}
