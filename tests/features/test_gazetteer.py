"""Well-known positions, and the names that they do and do not go by."""

import numpy as np
import pytest

from tagprop.features.facts.gazetteer import gazetteer
from tagprop.neighbours.facts import on_the_globe
from tagprop.store.catalog.facts import folded

NAMES_AT = {
    (45.434, 12.339): "Venice;Venedig;Venezia;Veneto;Italy;Italien;イタリア",  # St Mark's Square
    (45.506, 12.641): "Veneto;Italy;Italien;イタリア",  # The beach of Jesolo, in the province of Venice
    (48.137, 11.575): "München;Munich;Bavaria;Bayern;Deutschland",  # The Marienplatz
    (55.949, -3.200): "Edinburgh;Scotland;Schottland;UK",  # The castle
    (40.758, -73.986): "New York;USA",  # Times Square
    (19.433, -99.133): "Mexico",  # The Zócalo
    (21.161, -86.851): "Mexico",  # Cancún
    (30.0, -40.0): "",  # The Atlantic
    (np.nan, np.nan): "",
}


@pytest.mark.parametrize(
    "name", sorted({name for names in NAMES_AT.values() for name in names.split(";") if name})
)
def test_a_name_covers_just_its_own_positions(name):
    [area] = gazetteer().areas(folded([name]).to_pylist()).values()
    located = gazetteer().locate(on_the_globe(*np.array(list(NAMES_AT)).T))
    assert located.is_inside(area).tolist() == [name in names.split(";") for names in NAMES_AT.values()]
    assert located.is_outside(area)[-2:].tolist() == [True, False]
