"""The words around numbers, in each language. text2num knows the number words themselves.

Everything here is in lower case and without accents.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from text_to_num import text2num

from cyclegate.checks.grounding.layout import word_set


class Vocabulary(NamedTuple):
    decimal_mark: str
    scales: dict[str, int]
    plus: str
    """The "and" of "a hundred and one"."""
    point: frozenset[str]
    minus: frozenset[str]
    half: frozenset[str]
    articles: frozenset[str]
    """They count as one only in a longer number, or before a unit of time."""
    seconds: dict[str, int]
    respellings: tuple[tuple[str, str], ...] = ()
    """From how people type a number word to how text2num knows it."""


def _scales(*spellings: str) -> dict[str, int]:
    sizes = (12, 100, 10**3, 10**6, 10**9, 10**12)
    return {word: n for words, n in zip(spellings, sizes, strict=True) for word in words.split()}


def _units(hours: str, minutes: str, seconds: str) -> dict[str, int]:
    spellings = {f"{hours} h": 3600, f"{minutes} min mins": 60, f"{seconds} s sec secs": 1}
    return {word: size for words, size in spellings.items() for word in words.split()}


VOCABULARIES = {
    "en": Vocabulary(
        ".",
        _scales(
            "dozen", "hundred", "thousand", "million millions mn mln", "billion billions bn",
            "trillion trillions tn",
        ),
        "and", word_set("point"), word_set("minus negative"), word_set("half"), word_set("a an"),
        _units("hour hours hr hrs", "minute minutes", "second seconds"),
        (("naught", "nought"),),
    ),
    "de": Vocabulary(
        ",",
        _scales(
            "dutzend", "hundert", "tausend tsd", "million millionen mio",
            "milliarde milliarden mrd", "billion billionen bio",
        ),
        "und", word_set("komma"), word_set("minus"), word_set("halbe halben"),
        word_set("ein eine einen einem einer"),
        _units("stunde stunden std", "minute minuten", "sekunde sekunden sek"),
        (("fue?nf", "fünf"), ("zwoe?lf", "zwölf")),
    ),
    "fr": Vocabulary(
        ",",
        _scales(
            "douzaine douzaines", "cent cents", "mille", "million millions",
            "milliard milliards md mds mrd", "billion billions",
        ),
        "et", word_set("virgule"), word_set("moins"), word_set("demi demie"), word_set("un une"),
        _units("heure heures", "minute minutes", "seconde secondes"),
        (("zero", "zéro"),),
    ),
    "es": Vocabulary(
        ",",
        _scales(
            "docena docenas", "", "mil", "millon millones", "millardo millardos", "billon billones"
        ),
        "y", word_set("coma con punto"), word_set("menos"), word_set("medio media"),
        word_set("un una"),
        _units("hora horas", "minuto minutos", "segundo segundos seg"),
        (("idos", "idós"), ("itres", "itrés"), (r"i[uú]na?\b", "iuno")),
    ),
    "it": Vocabulary(
        ",",
        _scales(
            "dozzina dozzine", "", "mille mila", "milione milioni mln", "miliardo miliardi mld",
            "bilione bilioni",
        ),
        "e", word_set("virgola"), word_set("meno"), word_set("mezzo mezza"), word_set("un uno una"),
        _units("ora ore", "minuto minuti", "secondo secondi"),
        (("ant'", "anta"), ("vent'", "venti"), ("trent'", "trenta"), ("cent'", "cento")),
    ),
    "pt": Vocabulary(
        ",",
        _scales(
            "duzia duzias", "", "mil", "milhao milhoes", "bilhao bilhoes biliao bilioes",
            "trilhao trilhoes triliao trilioes",
        ),
        "e", word_set("virgula ponto"), word_set("menos"), word_set("meio meia"),
        word_set("um uma"),
        _units("hora horas", "minuto minutos", "segundo segundos seg"),
    ),
    "nl": Vocabulary(
        ",",
        _scales("dozijn", "honderd", "duizend", "miljoen mln", "miljard mld", "biljoen"),
        "en", word_set("komma"), word_set("min minus"), word_set("half"), word_set("een"),
        _units("uur uren", "minuut minuten", "seconde seconden"),
        (("tweeen", "tweeën"), ("drieen", "drieën")),
    ),
}  # fmt: skip

# Scale words that make a number with nothing before them: "per thousand", but not "millions".
STANDALONE = word_set(
    "hundred thousand million billion trillion hundert tausend milliarde cent mille milliard mil "
    "millon milione miliardo milhao bilhao honderd duizend miljoen miljard"
)
BETWEEN = word_set("between zwischen entre tra fra tussen")
# text2num takes these for numbers.
_LOOKALIKES = word_set("o miles milles cientos centos doses unos unas second quart quint prim")
_LONGEST_WORD = 120


@lru_cache(maxsize=1 << 16)
def value_of(words: str, lang: str) -> int | None:
    """The number that these lower-case words spell, if they spell exactly one."""
    is_plural = lang == "en" and words.endswith("s")
    if is_plural or words in _LOOKALIKES or len(words) > _LONGEST_WORD:
        return None
    for typed, known in VOCABULARIES[lang].respellings:
        words = re.sub(typed, known, words)
    try:
        return int(text2num(words, lang))
    except (ValueError, OverflowError):
        return None
