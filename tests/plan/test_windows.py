"""When a new revision may start."""

from datetime import datetime
from random import Random

import pytest

from estate.model.spec import Window
from estate.plan.windows import faults, freeze


def window(kind, schedule, duration, zone="Europe/Berlin"):
    return Window(kind=kind, schedule=schedule, duration=duration, time_zone=zone)


def at(text):
    return datetime.fromisoformat(text).timestamp()


WEEKEND, OFFICE = window("Deny", "0 16 * * FRI", "64h"), window("Allow", "0 9 * * MON-FRI", "8h")
NIGHTLY = window("Deny", "30 2 * * *", "1h")


@pytest.mark.parametrize(
    ("windows", "now", "ends"),
    [
        ([], "2026-01-09T16:00+01", None),
        ([WEEKEND], "2026-01-09T15:59:59.9+01", None),
        ([WEEKEND], "2026-01-09T16:00+01", "Mon 2026-01-12 08:00 Europe/Berlin"),
        ([WEEKEND], "2026-01-12T08:00+01", None),
        ([WEEKEND], "2026-07-10T16:30+02", "Mon 2026-07-13 08:00 Europe/Berlin"),
        ([WEEKEND], "2026-03-28T12:00+01", "Mon 2026-03-30 09:00 Europe/Berlin"),  # the clocks go forward
        ([WEEKEND], "2026-10-24T12:00+02", "Mon 2026-10-26 07:00 Europe/Berlin"),
        ([NIGHTLY], "2026-03-29T03:10+02", "Sun 2026-03-29 04:00 Europe/Berlin"),  # that day has no 02:30
        ([NIGHTLY], "2026-10-25T02:10+01", "Sun 2026-10-25 02:30 Europe/Berlin"),  # and this one has two
        ([NIGHTLY], "2026-10-25T02:40+01", None),
        ([OFFICE], "2026-01-07T09:00+01", None),
        ([OFFICE], "2026-01-07T17:00+01", "Thu 2026-01-08 09:00 Europe/Berlin"),
        ([OFFICE, WEEKEND], "2026-01-09T16:30+01", "Mon 2026-01-12 09:00 Europe/Berlin"),
        (
            [OFFICE, window("Allow", "0 9 * * *", "1h", "Asia/Tokyo")],
            "2026-01-07T18:00+01",
            "Thu 2026-01-08 09:00 Asia/Tokyo",
        ),
        ([window("Deny", "* 0-8 * * *", "1m")], "2026-12-01T00:00+01", "Tue 2026-12-01 09:00 Europe/Berlin"),
    ],
)
def test_a_freeze_says_when_it_ends(windows, now, ends):
    found = freeze(windows, at(now))
    assert (found and found.words) == (ends and f"until {ends}")


def test_windows_that_never_leave_a_gap_are_looked_at_again():
    found = freeze([window("Deny", "* * * * *", "1h")], now := at("2026-01-01T00:00Z"))
    assert found.words.startswith("at least until") and found.until > now


def test_a_freeze_lasts_exactly_until_the_moment_that_it_names():
    chance = Random(1)
    for _ in range(300):
        windows = [
            window(
                chance.choice(["Deny", "Allow"]),
                f"{chance.choice([0, 30])} {chance.randrange(5)} * * {chance.choice(['*', 'SUN', '1-5'])}",
                f"{chance.randrange(1, 9)}h",
                chance.choice(["UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe"]),
            )
            for _ in range(chance.randrange(1, 4))
        ]
        now = at(chance.choice(["2026-03-27T00:00Z", "2026-10-23T00:00Z"])) + chance.uniform(0, 4 * 86400)
        if (found := freeze(windows, now)) and found.words.startswith("until"):
            assert freeze(windows, found.until) is None, (windows, now)
            assert freeze(windows, chance.uniform(now, found.until - 0.001)).until == found.until, (windows, now)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (window("Deny", "0 16 * FRI", "1h"), "schedule: '0 16 * FRI' is no cron schedule (wrong number of fields)"),
        (window("Deny", "0 0 16 * * FRI", "1h"), "wrong number of fields"),
        (window("Deny", "0 0 30 2 *", "1h"), "bad day-of-month"),
        (window("Deny", "*/0 * * * *", "1h"), "bad minute"),
        *(
            (window("Deny", "* * * * *", "1h", zone), "is no time zone")
            for zone in ("Berlin", "Europe", "../x", "", "\0")
        ),
        (window("Deny", "* * * * *", "0s"), "duration"),
    ],
)
def test_a_fault_names_its_window(bad, words):
    [fault] = faults([WEEKEND, bad])
    assert fault.startswith("spec.windows[1].") and words in fault
