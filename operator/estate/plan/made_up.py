"""Values that a chart makes up, such as passwords: how they are kept, and when they are replaced."""

import base64
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from estate.model import fields
from estate.model.content import Derivation, Manifest, Notice, Rendering
from estate.model.identity import Identity
from estate.model.json import Json, digest, encode
from estate.model.wording import listing
from estate.plan.annotations import ApplyMode, BadAnnotation, Timing, timing_of
from estate.plan.masking import mask
from estate.plan.quotations import Quotations

MOST_IN_STATUS = 100
_NAME = ("f:metadata", "f:name")
_UNMATCHED = Notice(
    "ValueUnmatched",
    "The chart has made up {} anew, and its earlier values are kept. If the new value should repeat or fit one of "
    "those, it may not. To be sure, give them through valuesFrom.",
)
_PARTED = Notice(
    "ValueUnmatched",
    "The value of {} is in use, and no longer repeats that of an object which was taken over since. "
    "If the two must agree, give them through valuesFrom.",
)
_RENEWED = Notice(
    "CertificatesRenewed",
    "The chart makes up another value for {}, because a new key or certificate must fit it. "
    "To keep a value, give it through valuesFrom.",
)
Bodies = Mapping[int, Json]  # earlier or live objects, by the index of the manifest that they stand for
_Place = tuple[int, fields.Path]


def varying(rendering: Rendering) -> Iterator[tuple[int, Json, Mapping[fields.Path, Derivation]]]:
    """Each manifest that has such values: its index, a copy of its body, and where they are."""
    return ((index, rendering.manifests[index].body(), paths) for index, paths in rendering.volatile.items() if paths)


def counterparts(rendering: Rendering, earlier: Rendering) -> Bodies:
    before = dict(zip(_names(earlier), earlier.manifests, strict=True))
    return {index: before[name].body() for index, name in enumerate(_names(rendering)) if name in before}


def derivations(rendering: Rendering) -> list[str]:
    """For status."""
    found = sorted(_every_derivation(rendering))
    return found if len(found) <= MOST_IN_STATUS else [digest(found)]


def changed(rendering: Rendering, recorded: Sequence[str]) -> set[Derivation]:
    """Of the values that were not made up before, or were made from something else."""
    return set() if derivations(rendering) == recorded else _every_derivation(rendering).difference(recorded)


def with_a_real_part(rendering: Rendering) -> set[Derivation]:
    return _every_derivation(rendering) - rendering.wholly_random


def _every_derivation(rendering: Rendering) -> set[Derivation]:
    return {each for paths in rendering.volatile.values() for each in paths.values()}


def others(rendering: Rendering, bodies: Bodies) -> dict[Derivation, str]:
    """A short digest of each value that these objects have in the place of the rendering's."""
    return {
        derivation: digest(value)[-10:]
        for index, body, paths in varying(rendering)
        for path, derivation in paths.items()
        if (value := _value(bodies.get(index), path)) not in (fields.MISSING, _value(body, path))
    }


def always_applied(rendering: Rendering, bodies: Bodies) -> Bodies:
    """Without hooks and what is applied only once. Those may rightly keep an earlier value."""
    timings = {index: _timing(rendering.manifests[index].body()) for index in bodies}
    return {i: bodies[i] for i, each in timings.items() if each.mode is ApplyMode.ALWAYS and not each.hook}


def taken_from(
    rendering: Rendering, bodies: Bodies, but: Collection[Derivation] = (), existing: Collection[int] = ()
) -> Rendering:
    """The rendering with the values that these objects have. A new value agrees with them, or a notice names it.

    `existing` are the indexes of the objects that are known to be live, ours or not.
    """
    found, manifests = list(varying(rendering)), list(rendering.manifests)
    made = {index: body for index, body, _ in found}
    places = {(index, path): derivation for index, _, paths in found for path, derivation in paths.items()}
    values = {(index, at): _value(bodies.get(index), at) for (index, at), each in places.items() if each not in but}
    kept = {place: value for place, value in values.items() if value is not fields.MISSING}
    texts, timings = _texts(made, _values(made, places)), {index: _timing(body) for index, body in made.items()}
    new = [place for place in places if place not in kept and _matters(place[1], timings[place[0]])]

    # The object of a hook may well be gone. That is no reason to renew anything, nor is a value that is not written.
    due = (at for at in new if at[0] not in existing or timings[at[0]].mode is not ApplyMode.IF_MISSING)
    needed = [texts[at] for at in due if at in texts and (places[at] in but or not timings[at[0]].hook)]
    from estate.plan import certificates  # it loads `cryptography`, which takes 10 MB

    bound = certificates.bound_to(needed, {at: texts[at] for at in kept if at in texts}) if needed else set()
    renewed = {at for at in bound if kept.pop(at) != fields.lookup(made[at[0]], at[1])}
    rewritten, unmatched = _matched(rendering, made, kept, [*new, *bound])
    notices = [*_notice(_RENEWED, rendering, renewed), *_notice(_UNMATCHED, rendering, unmatched - renewed)]

    for index, path in places:
        if (index, path) in kept:
            fields.replace(made[index], path, kept[index, path])
        elif (text := rewritten.get((index, path))) is not None:
            written = base64.b64encode(text) if _is_encoded(made[index], path) else text
            fields.replace(made[index], path, written.decode(errors="replace"))
    for index, body in made.items():
        manifests[index] = replace(manifests[index], json=encode(body))
    return replace(rendering, manifests=tuple(manifests), notices=tuple(dict.fromkeys([*rendering.notices, *notices])))


def taken_over(rendering: Rendering, live: Bodies, foreign: Collection[int]) -> Rendering | None:
    """With the wholly random values that the `foreign` objects have now. None if it has those already.

    A value that another live object shares with the rendering stays there, since it may be in use.
    """
    theirs = always_applied(rendering, {index: live[index] for index in foreign})
    if not (differing := others(rendering, theirs).keys() & rendering.wholly_random):
        return None
    renewed = others(taken_from(rendering, theirs, with_a_real_part(rendering), live.keys()), theirs).keys()
    ours = {index: body for index, body in live.items() if index not in foreign}
    taken = taken_from(rendering, {**ours, **theirs}, renewed | others(rendering, ours).keys(), live.keys())
    if differing <= others(taken, theirs).keys():  # each must fit a new certificate
        return None
    before, after = _all_texts(rendering), _all_texts(taken)
    gone = [text for at, text in before.items() if at[0] in theirs and text != after.get(at)]
    parted = [at for at, text in after.items() if at[0] in ours and any(each in text for each in gone)]
    notices = tuple(dict.fromkeys([*taken.notices, *_notice(_PARTED, rendering, parted)]))
    return replace(taken, notices=notices)


def extended(rendering: Rendering, other: Rendering, live: Mapping[bytes, Json | None]) -> Rendering:
    """With those manifests of the other whose text is a key of `live`. They get the values of their live objects."""
    chosen, start = [i for i, each in enumerate(other.manifests) if each.json in live], len(rendering.manifests)
    bodies = {i: body for i in chosen if (body := live[other.manifests[i].json])}
    moved = {i: start + number for number, i in enumerate(chosen) if i in other.volatile}
    taken = taken_from(replace(other, volatile={i: other.volatile[i] for i in moved}, notices=()), bodies)
    return replace(
        rendering,
        manifests=(*rendering.manifests, *(taken.manifests[i] for i in chosen)),
        notices=(*rendering.notices, *taken.notices),
        volatile={**rendering.volatile, **{to: other.volatile[i] for i, to in moved.items()}},
        twins={**rendering.twins, **{to: other.twins[i] for i, to in moved.items() if i in other.twins}},
    )


def with_placeholders(rendering: Rendering) -> list[Manifest]:
    """For comparing renders. A placeholder changes with what its value is made from, and is masked as a secret."""
    manifests, numbers = list(rendering.manifests), Counter[str]()
    for index, body, paths in varying(rendering):
        placeholders = {path: f"made-up-{derivation}" for path, derivation in paths.items()}
        for path in sorted(paths, key=lambda path: path[-1] == "f:name"):  # other paths may lead through a name
            fields.replace(body, path, placeholders[path])
        if _NAME in paths:
            numbers[origin := manifests[index].origin] += 1
            body["metadata"]["name"] = f"(made-up name {numbers[origin]} of {origin})"
        secrets = manifests[index].secrets.union(placeholders.values())
        manifests[index] = replace(manifests[index], json=encode(body), secrets=secrets)
    return manifests


def digests(rendering: Rendering) -> list[str]:
    """With the values, and with their derivations. If either is equal, two renderings differ in nothing else.

    The first is for a value that one render made up and the next found with `lookup`. The second is for one that
    cannot be read back, such as a hook's.
    """
    return [_hash([manifest.json for manifest in rendering.manifests]), _hash(_with_derivations(rendering))]


def with_replacements(rendering: Rendering, live: Bodies) -> Rendering:
    """Marks each Secret in which a made-up value is about to take the place of another."""
    manifests = list(rendering.manifests)
    for index, body, paths in varying(rendering):
        data = (path for path in paths if _is_encoded(body, as_stored(path)))
        lost = (path for path in data if _value(live.get(index), path) not in (fields.MISSING, _value(body, path)))
        names = (mask(fields.display(as_stored(path)), manifests[index].secrets) for path in lost)
        manifests[index] = replace(manifests[index], replaces=tuple(names))
    return replace(rendering, manifests=tuple(manifests))


def warning(replaced: Sequence[str]) -> str:
    return (
        f"the chart makes up another value for {listing(list(replaced))}, as under `helm upgrade`. "
        "To keep a value, give it through valuesFrom."
    )


def as_stored(path: fields.Path) -> fields.Path:
    return ("f:data", *path[1:]) if path[0] == "f:stringData" else path


def _is_encoded(body: Json, path: fields.Path) -> bool:
    return (body["apiVersion"], body["kind"], path[0]) == ("v1", "Secret", "f:data")


def _value(body: Json | None, path: fields.Path) -> Any:
    value, stored = fields.lookup(body, path), fields.lookup(body, as_stored(path))
    return base64.b64decode(stored).decode(errors="replace") if value is fields.MISSING is not stored else value


def _plain(body: Json, path: fields.Path, text: str) -> bytes:
    try:
        return base64.b64decode(text) if _is_encoded(body, path) else text.encode()
    except ValueError:  # the server will refuse it
        return text.encode()


def _matched(
    rendering: Rendering, made: Bodies, kept: Mapping[_Place, Any], new: Sequence[_Place]
) -> tuple[dict[_Place, bytes], set[_Place]]:
    """The new texts that quote a kept one, rewritten, and the places that may still disagree.

    The same is done to the second render. Only if both come out equal is nothing left that either made up.
    """
    if not new or kept == _values(made, kept):
        return {}, set()
    old, hashes = _texts(made, kept), dict[bytes, bytes]()

    def rewritten(bodies: Bodies, places: Collection[_Place]) -> dict[_Place, bytes]:
        texts = _texts(made, _values(bodies, [*old, *places]))
        quotations = Quotations(((texts[at], old[at]) for at in old if at in texts), hashes)
        return {at: text for at in places if at in texts and (text := quotations.put_back(texts[at])) != texts[at]}

    first = rewritten(made, new)
    second = rewritten({index: each.body() for index, each in rendering.twins.items()}, first) if first else {}
    return first, {at for at in new if at not in first or first[at] != second.get(at)}


def _timing(body: Json) -> Timing:
    metadata = body["metadata"]
    try:
        return timing_of(metadata | {key: metadata.get(key) or {} for key in ("annotations", "labels")})
    except (BadAnnotation, AttributeError, TypeError):  # it is refused later, with the cause
        return Timing()


def _matters(path: fields.Path, timing: Timing) -> bool:
    return timing.mode is not ApplyMode.NEVER and not (timing.hook and path == _NAME)


def _notice(notice: Notice, rendering: Rendering, places: Collection[_Place]) -> list[Notice]:
    found = ((rendering.manifests[index], path) for index, path in places)
    names = sorted({mask(f"{fields.display(path)} at {each.origin}", each.secrets) for each, path in found})
    return [replace(notice, message=notice.message.format(listing(names, separator="; ")))] if names else []


def _values(bodies: Bodies, places: Iterable[_Place]) -> dict[_Place, Any]:
    return {(index, path): fields.lookup(bodies.get(index), path) for index, path in places}


def _all_texts(rendering: Rendering) -> dict[_Place, bytes]:
    bodies = {index: body for index, body, _ in varying(rendering)}
    return _texts(bodies, _values(bodies, ((index, path) for index in bodies for path in rendering.volatile[index])))


def _texts(bodies: Bodies, values: Mapping[_Place, Any]) -> dict[_Place, bytes]:
    return {(i, at): _plain(bodies[i], at, value) for (i, at), value in values.items() if isinstance(value, str)}


def _with_derivations(rendering: Rendering) -> list[bytes]:
    texts = [manifest.json for manifest in rendering.manifests]
    for index, body, paths in varying(rendering):
        for path, derivation in paths.items():
            fields.replace(body, path, derivation)
        texts[index] = encode(body)
    return texts


def _names(rendering: Rendering) -> Iterator[tuple[Identity, int]]:
    """A made-up name goes by its derivation. Hooks may share a name, so they are numbered."""
    seen: Counter[Identity] = Counter()
    for manifest, text in zip(rendering.manifests, _with_derivations(rendering), strict=True):
        seen[name := Identity.of(replace(manifest, json=text).body())] += 1
        yield name, seen[name]


def _hash(texts: list[bytes]) -> str:
    return "sha256:" + hashlib.sha256(b"".join(sorted(texts))).hexdigest()
