"""The rule for numbers: each one in the output traces to the source."""

import decimal
import re
from collections.abc import Iterable
from functools import lru_cache

from cyclegate.checks.grounding.languages import likely_languages
from cyclegate.checks.grounding.numbers.facts import Facts
from cyclegate.checks.grounding.numbers.mentions import Kind, Mention, find_mentions
from cyclegate.checks.grounding.numbers.vocabulary import VOCABULARIES, value_of
from cyclegate.checks.grounding.numbers.wording import Falls, hedge_of
from cyclegate.checks.grounding.passage import Passage
from cyclegate.checks.grounding.results import Flag, Item, Reading, Result, judge

RULE = "numbers/1"
_BASES = {Kind.DATE: "date", Kind.CLOCK: "clock", Kind.DURATION: "duration"}
# The default of 28 digits would round two long ids to one.
_EXACT = decimal.Context(prec=200, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def read_numbers(passage: Passage, lang: str) -> list[Mention]:
    """The numbers that an output has to account for."""
    with decimal.localcontext(_EXACT):
        mentions = find_mentions(passage, lang)
    return [mention for mention in mentions if mention.kind not in (Kind.LABEL, Kind.FIELD)]


def _language_of(text: str) -> str:
    """Long number words settle a tie. Short ones are other words too: due, once, cents."""
    words = set(re.findall(r"[^\W\d_]{6,}", text[:2000].lower())) - {*VOCABULARIES["en"].scales}
    return max(
        likely_languages(text),
        key=lambda lang: sum(value_of(word, lang) is not None for word in words),
    )


def check_numbers(items: Iterable[Item]) -> Result:
    facts_of = lru_cache(maxsize=8)(Facts)

    def read(item: Item, passage: Passage) -> Reading:
        lang = item.lang or _language_of(passage.text)
        facts = facts_of(item.sources, lang)
        mentions = read_numbers(passage, lang)
        unstated = [mention for mention in mentions if not facts.states(mention)]
        falls = Falls(passage.text if unstated else "")
        flags = []
        for mention in unstated:
            span = mention.start, mention.end
            if facts.counts(mention, passage.text[mention.end : mention.end + 40]):
                continue
            if not facts.rounds_to(mention, hedge_of(passage.text, *span), falls.near(*span)):
                flags.append(Flag(*span, _BASES.get(mention.kind, "value")))
        doubt = "the source is empty" if facts.empty else ""
        return Reading(flags, len(mentions), facts.digest, doubt)

    with decimal.localcontext(_EXACT):
        return judge(items, RULE, read)
