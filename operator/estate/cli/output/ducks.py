"""The kinds of a duck type, and whether each conforms."""

from collections.abc import Sequence

from estate.cli.output import terminal
from estate.model.schema import Model


class DuckRow(Model):
    """A kind, or without one, the duck type itself."""

    duck_type: str
    version: str = ""
    api_version: str = ""
    kind: str = ""
    reasons: list[str] = []
    readable: bool | None = None


def show(rows: Sequence[DuckRow], output: str | None) -> None:
    if output in ("json", "yaml"):
        terminal.structured([row.model_dump(by_alias=True, exclude_none=True) for row in rows], output)
        return
    lines = [("DUCK TYPE", "VERSION", "KIND", "API VERSION", "RESULT")]
    lines += [(row.duck_type, row.version, row.kind, row.api_version, _result(row)) for row in rows]
    terminal.table([cell or "-" for cell in line] for line in lines)


def _result(row: DuckRow) -> str:
    if row.reasons:
        return f"{'rejected' if row.kind else 'faulty'}: {'; '.join(row.reasons)}"
    if not row.kind:
        return "no kinds"
    return "conforms, but spec.role cannot read it" if row.readable is False else "conforms"
