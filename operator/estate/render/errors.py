"""Errors name a place and never quote content, which may be a secret."""

from estate.model.problem import Problem, Reason


class Flaw(Exception):
    """A fault at a line of one document, counted from 0, raised where the file is not known."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line


class NeedsDecryption(Problem):
    """The source uses SOPS in a way that needs spec.decryption."""


class OutsideSource(Problem):
    """A path leads out of the source."""


def invalid(place: str, message: str, kind: type[Problem] = Problem) -> Problem:
    return kind(Reason.INVALID_MANIFEST, f"{printable(place)}: {message}", permanent=True)


def printable(name: str) -> str:
    """A file's name, or a cluster's text, may hold terminal escapes, or bytes that are no text."""
    return name if name.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
