"""The languages that are read, and how to tell which one a text is in."""

import re
from collections import Counter

from cyclegate.errors import BadInput
from cyclegate.text import one_line

# Frequent small words. One that two languages share counts for both.
_TELLING = {
    "en": "the and of to is are was were with that for this it has have we you by from at in a on "
    "as do no per met be our",
    "de": "der die das und ist sind mit von den dem ein eine nicht wir sie für auf im es wurde in",
    "fr": "le la les des du et est sont un une dans pour avec nous vous il sur au de en a on que",
    "es": "el la los las del y es son un una con por para que se en de al hay fue a",
    "it": "il lo la gli le di del della e è sono un una con per che nel ha ci in a",
    "pt": "o os as do da dos das e é são um uma com por para que em no na de foi não a",
    "nl": "de het een en is zijn van met voor op dat niet wij we er naar werd heeft in was",
}
LANGUAGES = tuple(_TELLING)
_SAMPLE = 20_000


def language(tag: str, where: str) -> str:
    """``pt`` for ``pt-BR``."""
    code = re.split("[-_]", tag.strip().lower())[0]
    if code not in LANGUAGES:
        raise BadInput(
            f"{where} names a language that can't be read: '{one_line(tag)}'. "
            f"Use one of {', '.join(LANGUAGES)}."
        )
    return code


def likely_languages(text: str) -> tuple[str, ...]:
    """Those that fit the text's opening best: all of them, if it has no telling word."""
    words = Counter(re.findall(r"[^\W\d_]+", text[:_SAMPLE]))
    scores = {
        # One capital letter is an initial or a label more often than a word.
        code: sum(words[word] + words[word.title()] * (len(word) > 1) for word in telling.split())
        for code, telling in _TELLING.items()
    }
    best = max(scores.values())
    return tuple(code for code, score in scores.items() if score == best)
