"""A file's manifests. A file or document that the Estate's last render read is not parsed again."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from estate.model.content import Manifest
from estate.model.json import encode
from estate.render import documents
from estate.render.errors import Flaw, invalid, printable
from estate.render.limits import Budget
from estate.render.objects import is_meant_as_manifest, objects_in

_ENTRY_OVERHEAD = 400
_NO_MANIFEST = "the document has no apiVersion and no kind. Add them, or remove a stray --- above it."


class _ParsedDocument(NamedTuple):
    line: int  # within the chunk
    json: bytes | None  # None for a document that is plainly no manifest


class _ParsedChunk(NamedTuple):
    entries: tuple[_ParsedDocument, ...]
    weight: int


_Documents = dict[bytes, _ParsedChunk]  # by the hash of their text


class _ParsedFile(NamedTuple):
    manifests: tuple[Manifest, ...]
    other: str | None  # the place of the first document that is no manifest
    documents: _Documents
    size: int  # of the manifests


@dataclass(slots=True)
class ParsedSource:
    files: dict[tuple[str, bytes], _ParsedFile] = field(default_factory=dict)  # by the path and the hash of the text
    documents: _Documents = field(default_factory=dict)


class Reader:
    def __init__(self, before: ParsedSource | None = None) -> None:
        self._before = before or ParsedSource()
        self.parsed = ParsedSource()
        self.weight = 0  # of `parsed`, in bytes

    def read(self, path: str, data: bytes, budget: Budget, strict: bool = True) -> list[Manifest] | None:
        """None for a file that plainly holds something else, unless `strict` makes that an error."""
        key = path, hashlib.sha256(data).digest()
        if file := self._before.files.get(key):
            budget.count_made(printable(path), file.size, len(file.manifests))
            known = self.parsed.documents
            self._hold(sum(each.weight for text, each in file.documents.items() if text not in known), budget)
            known.update(file.documents)
        else:
            file = self._parse_file(path, data, budget)
        if not budget.small:  # a thousand small Estates would spend memory and gain nothing
            self.parsed.files[key] = file
            self._hold(_ENTRY_OVERHEAD, budget)
        if file.other and (file.manifests or strict):  # among manifests, it is most likely half of one
            raise invalid(file.other, _NO_MANIFEST)
        return None if file.other else list(file.manifests)

    def _parse_file(self, path: str, data: bytes, budget: Budget) -> _ParsedFile:
        name, other = printable(path), None
        manifests: list[Manifest] = []
        found: _Documents = {}
        budget.expect(3 * len(data))  # the text is copied while it is cut
        for chunk in documents.split(path, data):
            key = hashlib.sha256(chunk.text).digest()
            try:
                found[key] = self._chunk(key, chunk.text, budget)
            except Flaw as flaw:
                raise invalid(f"{name}:{chunk.line + flaw.line}", flaw.message) from None
            for line, json in found[key].entries:
                origin = f"{name}:{chunk.line + line}"
                if json is None:
                    other = other or origin
                else:
                    budget.count_made(origin, len(json))
                    manifests.append(Manifest(json, origin))
        return _ParsedFile(tuple(manifests), other, found, sum(len(each.json) for each in manifests))

    def read_chunk(self, origin: str, text: bytes, budget: Budget) -> list[Manifest]:
        """For a program's output, whose lines mean nothing to the user."""
        manifests = []
        try:
            for _, json in self._chunk(hashlib.sha256(text).digest(), text, budget).entries:
                if json is None:
                    raise Flaw(_NO_MANIFEST)
                budget.count_made(origin, len(json))
                manifests.append(Manifest(json, printable(origin)))
        except Flaw as flaw:
            raise invalid(origin, flaw.message) from None
        return manifests

    def _chunk(self, key: bytes, text: bytes, budget: Budget) -> _ParsedChunk:
        budget.pause()
        if (chunk := self.parsed.documents.get(key)) is None:
            chunk = self.parsed.documents[key] = self._before.documents.get(key) or _parse(text, budget)
            self._hold(chunk.weight, budget)
        return chunk

    def _hold(self, weight: int, budget: Budget) -> None:
        self.weight += weight
        budget.hold(weight)
        budget.pause()


def _parse(text: bytes, budget: Budget) -> _ParsedChunk:
    entries = []
    for document in documents.parse(text, budget):
        if not is_meant_as_manifest(document.value):
            entries.append(_ParsedDocument(document.line, None))
            continue
        for line, body in objects_in(document):
            budget.pause()
            entries.append(_ParsedDocument(line, encode(body)))
    return _ParsedChunk(tuple(entries), _ENTRY_OVERHEAD + sum(len(json or b"") + 100 for _, json in entries))
