"""The supported languages: how to detect each one, and the words it uses for numbers."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from text_to_num import text2num

from cyclegate.checks.grounding.sentences import word_set
from cyclegate.errors import BadInput
from cyclegate.text import one_line

# Common short words. A word that two languages share counts for both.
_COMMON_WORDS = {
    "en": "the and of to is are was were with that for this it has have we you by from at in a on "
    "as do no per met be our",
    "de": "der die das und ist sind mit von den dem ein eine nicht wir sie für auf im es wurde in",
    "fr": "le la les des du et est sont un une dans pour avec nous vous il sur au de en a on que",
    "es": "el la los las del y es son un una con por para que se en de al hay fue a",
    "it": "il lo la gli le di del della e è sono un una con per che nel ha ci in a",
    "pt": "o os as do da dos das e é são um uma com por para que em no na de foi não a",
    "nl": "de het een en is zijn van met voor op dat niet wij we er naar werd heeft in was",
}
# One capital letter is an initial or a label more often than a word.
_COMMON_SPELLINGS = {
    code: {*common.split(), *(word.title() for word in common.split() if len(word) > 1)}
    for code, common in _COMMON_WORDS.items()
}
LANGUAGES = tuple(_COMMON_WORDS)
_SAMPLE_LENGTH = 20_000


def language_code(tag: str, where: str) -> str:
    """Return a tag's language, such as ``pt`` for ``pt-BR``. Raises BadInput if unsupported."""
    code = re.split("[-_]", tag.strip().lower())[0]
    if code not in LANGUAGES:
        raise BadInput(
            f"{where} names a language that can't be read: '{one_line(tag)}'. "
            f"Use one of {', '.join(LANGUAGES)}."
        )
    return code


def likely_languages(text: str) -> tuple[str, ...]:
    """Return the languages that best fit the start of a text, or all if it has no common word."""
    words = Counter(re.findall(r"[^\W\d_]+", text[:_SAMPLE_LENGTH]))
    scores = {
        code: sum(words[word] for word in spellings & words.keys())
        for code, spellings in _COMMON_SPELLINGS.items()
    }
    best = max(scores.values())
    return tuple(code for code, score in scores.items() if score == best)


class Vocabulary(NamedTuple):
    """The words around numbers in one language, in lower case and without accents.

    The number words themselves come from text2num.
    """

    decimal_mark: str
    scales: dict[str, int]
    plus: str
    """The "and" of "a hundred and one"."""
    point: frozenset[str]
    minus: frozenset[str]
    half: frozenset[str]
    articles: frozenset[str]
    """Words such as "a", which mean 1 only in a longer number or before a unit of time."""
    seconds: dict[str, int]
    respellings: tuple[tuple[str, str], ...] = ()
    """Regex replacements from how people type a number word to the spelling text2num knows."""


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
        (("fue?nf", "fünf"), ("zwoe?lf", "zwölf"), ("einstausend", "eintausend")),
    ),
    "fr": Vocabulary(
        ",",
        _scales(
            "douzaine douzaines", "cent cents", "mille millier milliers", "million millions",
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
        (
            ("ant'", "anta"), ("vent'", "venti"), ("trent'", "trenta"), ("cent'", "cento"),
            ("centottant", "centoottant"), ("dicotto", "diciotto"),
        ),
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
# text2num mistakes these words for numbers.
_LOOKALIKES = word_set("o miles milles cientos centos doses unos unas second quart quint prim")
_LONGEST_WORD = 120


@lru_cache(maxsize=1 << 16)
def value_of(words: str, lang: str) -> int | None:
    """Return the number that these lower-case words spell, or None unless it is exactly one."""
    is_plural = lang == "en" and words.endswith("s")
    if is_plural or words in _LOOKALIKES or len(words) > _LONGEST_WORD:
        return None
    for typed, known in VOCABULARIES[lang].respellings:
        words = re.sub(typed, known, words)
    try:
        return int(text2num(words, lang))
    except (ValueError, OverflowError):
        return None
