"""A folder of manifests in a repository, as the source of an Estate that learns of no commit by itself."""

from tests.harness.manifests import config_map
from tests.harness.site import text_of


class Folder:
    """It always declares the ConfigMap `keep-NAME` too, so that it is never empty."""

    def __init__(self, git, name, *objects):
        self.name = name
        self.repository = git.repository(name)
        self.source = {"git": {"url": self.repository.url}}
        self.commit(*objects)

    def commit(self, *objects, broken=False):
        files = {"all.yaml": text_of([config_map(f"keep-{self.name}"), *objects])}
        self.head = self.repository.commit(files | ({"typo.yaml": "a: ["} if broken else {}))
        return self.head

    def estate(self, site, name=None, **spec):
        return site.estate(name or self.name, **{"source": self.source, "interval": "1h"} | spec)
