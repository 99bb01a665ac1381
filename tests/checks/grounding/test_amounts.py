import random
from decimal import Decimal
from functools import cache

import pytest
from babel.numbers import format_compact_decimal, format_decimal
from num2words import num2words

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
        ("en", "six thousand, eight of them new", "6000 8"),
        ("en", "two million, three million", "2e6 3e6"),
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
    assert read(text, lang) == [Decimal(value) for value in values.split()]


def read(text, lang):
    return [mention.values[0] for mention in read_numbers(Passage(text), lang)]


def written_numbers(draw, locale):
    """Yield one random number in each way of writing it, with its value."""

    @cache
    def spelled(number):
        return num2words(number, lang=locale)

    @cache
    def scaled(number):
        return format_compact_decimal(number, format_type="long", locale=locale, fraction_digits=1)

    whole = draw.randrange(2, 10 ** draw.randint(1, 12))
    whole = round(whole, -draw.randrange(len(str(whole))))
    yield spelled(whole), whole
    yield spelled(whole).upper(), whole
    yield spelled(-whole), -whole
    fraction = Decimal(draw.randrange(1, 4000)) / 4
    yield spelled(float(fraction)), fraction
    yield format_decimal(whole + fraction, locale=locale), whole + fraction
    rounded = Decimal(draw.randrange(11, 1000)) / 10 * 10 ** draw.choice([3, 6, 9])
    yield scaled(rounded), rounded
    millions, thousands = draw.randrange(2, 1000) * 10**6, draw.randrange(2, 1000) * 1000
    for first, second in ((scaled, scaled), (scaled, spelled), (spelled, scaled)):
        yield f"{first(millions)} {second(thousands)}", millions + thousands
    rest = draw.randrange(100, 1000)
    yield f"{scaled(thousands)} {spelled(rest)}", thousands + rest


@pytest.mark.parametrize("locale", ["en", "de", "fr", "es", "it", "pt", "pt_BR", "nl"])
def test_generated_numbers_are_read_back(locale):
    draw = random.Random(locale)
    cases = [case for _ in range(200) for case in written_numbers(draw, locale)]
    assert [(text, value) for text, value in cases if read(text, locale[:2]) != [value]] == []
