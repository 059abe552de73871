"""Which Estates need a pass when the cluster's kinds change, or the sweep loses or regains sight of one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from estate.model.catalog import Catalog
from estate.model.identity import EstateRef, Identity, group_of
from estate.model.resource import Resource
from estate.model.spec import Spec
from estate.plan.desired import Desired
from estate.plan.scope import Bounds


@dataclass(frozen=True, slots=True)
class KindChange:
    served: Collection[Resource] = ()  # they came, went or changed
    stale: Collection[str] = ()  # groups whose server went down or came back
    unswept: Collection[Resource] = ()  # they can no longer be listed, or can be again

    @classmethod
    def between(cls, old: Catalog, new: Catalog) -> Self:
        served = set(old.versions.values()) ^ set(new.versions.values())
        return cls(served | (set(old.preferred.values()) ^ set(new.preferred.values())), old.stale ^ new.stale)

    def concerns(self, ref: EstateRef, spec: Spec, declared: Sequence[Desired], members: Collection[Identity]) -> bool:
        """A chart that asks about an API is not among them: it is rendered again at its source's next poll."""
        bounds = Bounds(ref, spec.scope)
        swept = (*self.unswept, *(self.served if spec.policy.strays != "Ignore" and spec.scope.kinds else ()))
        return (
            bool(spec.for_each)  # its targets and its output can be of any kind
            or bool(spec.prune.protect and self.served)
            or self._is_named(spec, declared)
            or any(map(bounds.covers_kind, swept))
            or any(map(bounds.may_cover_group, self.stale))
            # What holds an orphan can be of any kind, also outside the scope: its contents, its owners, its dependents.
            or any(identity not in each.objects for each in declared for identity in members)
        )

    def _is_named(self, spec: Spec, declared: Sequence[Desired]) -> bool:
        """By group, since a message about a kind that is not served also names its other versions and spellings."""
        groups = {*self.stale, *(each.group for each in self.served)}
        versions = [
            *(each.api_version for each in spec.health.rules),
            *(each.api_version for each in spec.health.objects),
        ]
        return any(kind.group in groups for each in declared for kind in each.namespaced) or any(
            group_of(each) in groups if each else bool(groups) for each in versions
        )
