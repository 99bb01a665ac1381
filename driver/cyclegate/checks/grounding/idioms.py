"""Recognise the numbers in English prose that state no fact, and so need no source."""

import re

from cyclegate.checks.grounding.number_finder import Mention

_CONTEXT = 60
_PART = r"(?:step|passage|paragraph|tip|option|question|example|method)s?"

# Each pattern is searched for in the words around a number, which is put between « and ».
# Normalised text never has those marks.
_IDIOMS = (
    # "One" where "a" would do: "One guest said", "while one guest left". Not "one in ten".
    r"(?:^|[.!?:;\n]|\b(?:while|whereas|although|though|but|that|with|however,|\w+ly,))[\s\"*-]*"
    r"«one» (?!(?:in|out|per|percent|to|or|and|third|quarter|half|year|month|week|hour)\b)[a-z]",
    # A pronoun: "each one", "a good one.", "the two met".
    r"\b(?:each|every|any|another) «one»|\ban? (?:\w+ ){1,2}«one»[.,;!?]|«one»[^.\n]*\banother\b",
    r"\b(?:this|that) «one» [.,;!?]",
    r"\bthe «two»(?:[.,;!?]| (?:are|were|have|had|met|\w+ed|\w+ly)\b)",
    # Set phrases.
    r"«(?:seven|7)» days (?:a|per|of the) week|«24» hours (?:a|per) day|«24»/7\b|\b24/«7»",
    r"\bmulti-?«",
    # A pointer to a part of the text or of its prompt: "Step 2:", "passages 1 and 3".
    rf"\b{_PART} (?:\d\d?(?:,? and |,? or |, | ?[-&] ?))*«\d\d?»",
    # The text's own length: "Here is a summary in 80 words".
    r"\b(?:here|summar\w+)\b[^.\n]*«[^»]+»[ -]words?\b",
    # The top of a rating scale.
    r"(?:\d\.\d|stars?|rat(?:ed|ing of) \w+)(?: out of |/)«(?:5|five|10|ten)»",
    r"(?:out of |/)«(?:5|five)» stars",
)
_IDIOM = re.compile("|".join(_IDIOMS), re.IGNORECASE)


def states_a_fact(text: str, mention: Mention) -> bool:
    start, end = mention.start, mention.end
    before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
    return not _IDIOM.search(f"{before}«{text[start:end]}»{after}")
