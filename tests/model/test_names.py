"""One class name means one thing."""

import re
from collections import Counter
from pathlib import Path

import estate

# The Condition shape reads any kind's conditions, and the status field is one of those.
SAME_IDEA = {"Condition"}


def test_no_two_classes_share_a_name():
    files = Path(estate.__file__).parent.rglob("*.py")
    names = Counter(name for file in files for name in re.findall(r"(?m)^class ([A-Z]\w*)", file.read_text()))
    assert {name for name, uses in names.items() if uses > 1} == SAME_IDEA
