import pytest
from flask import Flask

from cyclegate.lifecycle import events as ev
from cyclegate.trust.verdicts import Measurement
from cyclegate.web.chart import chart
from cyclegate.web.rendering import configure


def rounds(baseline, *effects):
    figures = {"p_value": 0.5, "k": 1, "baseline": baseline, "candidate": 0}
    gains = [None if each is None else Measurement(effect=each, **figures) for each in effects]
    return [ev.Round(number=number, gain=gain) for number, gain in enumerate(gains, 1)]


def test_a_bar_ends_on_the_grid_line_of_its_gain():
    plot = chart(rounds(50, 25, None, -5000))
    labels = dict(plot.ticks)
    assert [labels[bar.y] for bar in plot.bars] == ["50%", "0%", "-100%"]
    assert plot.bars[0].y < plot.zero < plot.bars[2].y


@pytest.mark.parametrize(("baseline", "effect", "top"), [(0, 3, "3"), (5, 0, "1%")])
def test_a_zero_still_has_a_scale(baseline, effect, top):
    assert chart(rounds(baseline, effect)).ticks[-1][1] == top


def test_rounds_with_no_score_have_no_chart():
    assert chart(rounds(1, None, None)) is None


def test_the_page_draws_each_round_and_shows_an_agents_words_as_text():
    configure(app := Flask("cyclegate.web"), "repo")
    finished = [*rounds(50, 25, -5), ev.Round(number=3, summary="<img src=x>")]
    html = app.jinja_env.get_template("rounds.html").module.rounds(finished)
    assert (html.count('class="bar"'), html.count('class="cross"')) == (2, 1)
    assert "+50.0%" in html and "&lt;img" in html and "<img" not in html
