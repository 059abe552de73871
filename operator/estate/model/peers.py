"""The parts of status through which processes talk to each other."""

from estate.model.schema import Model


class Rendered(Model):
    generation: int
    """The generation of the spec that was rendered."""
    revision: str | None = None
    """The revision that the source gave, whether or not it is applied."""
    failure: str | None = None
    """Why it is not known what the source declares."""
    claims: list[str] | None = None
    """Objects that are declared and not yet owned, as group/kind/namespace/name."""
    total_claims: int = 0
    """How many such objects there are. If `claims` has fewer, the rest are unknown."""
    also_declares: list[str] | None = None
    """Other objects that are declared and are no members: contributions, hooks, and what is never applied."""
    total_also_declares: int | None = None
    """How many such objects there are. If `alsoDeclares` has fewer, the rest are unknown."""
    spares: list[str] | None = None
    """Its hooks, and what is never applied. Another Estate that drops one of these releases it."""
    total_spares: int | None = None
    """How many such objects there are. If `spares` has fewer, the rest are unknown."""
    may_claim: list[str] | None = None
    """What forEach might make of targets that it cannot see or use, as kind/namespace/name with `*` for any text."""
    unapplied_scopes: list[str] | None = None
    """The namespaces of child Estates whose spec or inputs it has yet to apply. "" is for cluster-scoped objects."""
    contested_children: list[str] | None = None
    """The Estates whose spec or inputs it declares with a contested field, as namespace/name."""
    waiting_readers: list[str] | None = None
    """The Estates that read an object which it has yet to apply. Here and above, namespace/* stands for many."""
    suppliers: list[str] | None = None
    """The Estates that apply its variables, values or source ConfigMap, as namespace/name."""
    answered: list[str] | None = None
    """The ids of the open questions after which the source was asked."""


class Question(Model):
    id: str
    """Each Estate that is asked echoes it in status.rendered.answered."""
    estates: list[str]
    """The Estates that are asked, as namespace/name."""


class ServedBy(Model):
    shard: str | None = None
    """Its --shard."""
    lease: str | None = None
    """Its Lease, as namespace/name. Once that has run out, another shard may take the Estate."""
    released: bool | None = None
    """No process serves the Estate, so the shard that its label names may claim it."""
