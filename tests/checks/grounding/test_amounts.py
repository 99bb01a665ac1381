from decimal import Decimal

import pytest

from cyclegate.checks.grounding.numbers import read_numbers
from cyclegate.checks.grounding.passage import Passage


@pytest.mark.parametrize(
    ("lang", "text", "values"),
    [
        ("en", "four hundred and twelve thousand and six", "412006"),
        ("en", "six million two hundred thousand", "6200000"),
        ("en", "a hundred and five", "105"),
        ("en", "twenty-five hundred", "2500"),
        ("en", "seven trillion", "7e12"),
        ("en", "8 hundred and 14", "814"),
        ("en", "four hundred and five hundred", "400 500"),
        ("en", "two million and three million", "2e6 3e6"),
        ("en", "between five hundred and two thousand", "500 2000"),
        ("en", "6 million and 4 shops", "6e6 4"),
        ("en", "four five six", "4 5 6"),
        ("en", "six point zero four", "6.04"),
        ("en", "one point five million", "1.5e6"),
        ("en", "plus or minus 4", "4"),
        ("en", "items 14,16,18", "14 16 18"),
        ("en", "12,34,567", "1234567"),
        ("de", "eine Million zweihundertfuenfzigtausend", "1250000"),
        ("de", "1,8 Mrd. Euro und drei Billionen", "1.8e9 3e12"),
        ("de", "sechs Komma vier", "6.4"),
        ("de", "ein Haus, eine halbe Million", "5e5"),
        ("fr", "deux mille six cent soixante et onze", "2671"),
        ("fr", "mille cent quatre-vingt-douze", "1192"),
        ("fr", "un chat, dix pour cent, au moins 4", "10 4"),
        ("fr", "un milliard deux cents millions", "1.2e9"),
        ("fr", "deux millions mille", "2001000"),
        ("es", "cuatro mil quinientos millones", "4.5e9"),
        ("es", "un millón doscientos veintiún mil", "1221000"),
        ("es", "veintidos por ciento, miles de casas", "22"),
        ("es", "dos millones y medio", "2.5e6"),
        ("it", "due milioni e trecentomila", "2300000"),
        ("it", "una casa di vent'anni", "20"),
        ("pt", "um milhao e seiscentos mil", "1600000"),
        ("pt", "cento e doze por cento", "112"),
        ("nl", "een huis, één deur, drieëntachtig ramen", "1 83"),
        ("nl", "zes miljoen vierhonderdduizend", "6400000"),
        ("nl", "honderd en één", "101"),
    ],
)
def test_reading(lang, text, values):
    read = [mention.values[0] for mention in read_numbers(Passage(text), lang)]
    assert read == [Decimal(value) for value in values.split()]
