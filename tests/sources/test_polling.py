"""Asks out of turn are shared and paced."""

import pytest

from estate.model.identity import EstateRef
from estate.model.source import Source
from estate.sources.polling import Pacer, is_pinned

URL, SHA = "https://git.example.com/shop", "a" * 64
ONE, TWO = EstateRef("a", "one"), EstateRef("b", "two")


def git(url=URL, **ref):
    return Source.model_validate({"git": {"url": url, "ref": ref}})


@pytest.mark.parametrize(
    ("source", "pinned"),
    [
        ({"inline": ""}, True),
        ({"configMap": {"name": "a"}}, False),
        ({"git": {"url": URL, "ref": {"commit": SHA}}}, True),
        ({"git": {"url": URL, "ref": {"tag": "v1"}}}, False),
        ({"oci": {"url": "oci://example.com/a", "ref": {"digest": f"sha256:{SHA}"}}}, True),
        ({"oci": {"url": "oci://example.com/a"}}, False),
        ({"http": {"url": URL, "sha256": SHA}}, True),
        ({"http": {"url": URL}}, False),
        ({"helm": {"repository": URL, "chart": "a", "version": "1.2.3"}}, True),
        ({"helm": {"repository": URL, "chart": "a", "version": "1.x"}}, False),
    ],
)
def test_which_sources_cannot_change(source, pinned):
    assert is_pinned(Source.model_validate(source)) is pinned


def test_estates_on_one_repository_share_a_turn_and_turns_are_a_second_apart():
    pacer = Pacer()
    assert pacer.turn(ONE, git(), 100, 100) == pacer.turn(TWO, git(branch="other"), 100, 100.3) == 100
    assert pacer.turn(ONE, git(), 100.4, 100.4) == pacer.turn(TWO, git(), 100.9, 100.9) == 101
    assert pacer.turn(ONE, git(), 500, 500) == 500


def test_a_host_is_asked_twenty_times_a_second_and_does_not_delay_another():
    pacer = Pacer()
    turns = [pacer.turn(ONE, git(f"{URL}-{number}"), 100, 100) for number in range(101)]
    assert turns[-1] == pytest.approx(105)
    assert pacer.turn(ONE, git("https://other.example.com/shop"), 100, 100) == 100
