import pytest

from estate.model.problem import Problem
from estate.render import documents, limits
from estate.render.cache import RenderCache
from estate.render.reader import Reader


@pytest.fixture
def parsed(monkeypatch):
    """The text of each document that was parsed."""
    texts, parse = [], documents.parse
    monkeypatch.setattr(documents, "parse", lambda text, budget: texts.append(text) or parse(text, budget))
    return texts


@pytest.mark.parametrize("one_file", [True, False])
def test_only_a_changed_document_is_parsed_again(bench, config_map, parsed, one_file):
    def files(texts):
        return {"all.yaml": "---\n".join(texts)} if one_file else {f"{n:03}.yaml": text for n, text in enumerate(texts)}

    texts = [config_map(f"map-{number}") for number in range(200)]
    before = bench.render(files(texts))
    texts[7] = "# a line that moves the rest\n" + config_map("map-7", new="value")
    parsed.clear()

    after = bench.render(files(texts), previous=before)

    assert parsed == [texts[7].encode()]
    assert [n for n in range(200) if after.manifests[n].json is not before.manifests[n].json] == [7]
    assert after.manifests[8].origin == ("all.yaml:50" if one_file else "008.yaml:1")


def test_a_commit_that_touches_nothing_that_was_read_changes_nothing(bench, config_map):
    files = {"apps/a.yaml": config_map("a"), "apps/README.md": "old", "other/b.yaml": config_map("b")}
    first = bench.render(files, "apps")
    assert bench.render(files, "apps", previous=first) is first
    assert bench.render(files | {"apps/README.md": "new", "other/b.yaml": "["}, "apps", previous=first) is first
    assert bench.render(files | {"apps/a.yaml": config_map("c")}, "apps", previous=first).key != first.key
    assert bench.render(files, "other", previous=first).key != first.key
    assert bench.render(files, "apps", previous=first, substitute={"A": "b"}).key != first.key


def test_the_key_outlasts_a_restart_and_cannot_confirm_a_guessed_secret(bench, config_map):
    def key():
        return bench.render({"a.yaml": config_map("a", pin="${PIN}")}, substituteFrom=[{"secret": "vars"}]).key

    bench.secrets["vars"] = {"PIN": "1234"}
    first = key()
    bench.restart()
    assert key() == first
    bench.secrets["vars"] = {"PIN": "1235"}
    assert key() != first
    bench.secrets["vars"], bench.secret_uid = {"PIN": "1234"}, "what-a-guesser-would-have"
    assert key() != first


def test_the_cache_drops_what_was_used_longest_ago():
    cache = RenderCache(10)
    cache.put("a", 1, 4)
    cache.put("b", 2, 4)
    cache.get("a")
    cache.put("c", 3, 4)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def test_an_unchanged_file_is_not_cut_again_and_still_counts_towards_the_limits(bench, config_map, monkeypatch):
    files = {f"{n}.yaml": "---\n".join(config_map(f"map-{n}-{m}") for m in range(100)) for n in range(3)}
    before = bench.render(files)
    after = bench.render(files := files | {"0.yaml": config_map("alone")}, previous=before)
    assert [each is same for each, same in zip(after.manifests[1:], before.manifests[100:], strict=True)] == [
        True
    ] * 200

    monkeypatch.setattr(limits, "OBJECTS", 201)
    with pytest.raises(Problem, match=r"2\.yaml.*limit of 201 objects"):
        bench.render(files | {"0.yaml": config_map("one") + "---\n" + config_map("two")}, previous=after)


@pytest.mark.parametrize("paths", [["copy"], ["another", "original"], ["original", "copy"]])
def test_what_is_kept_weighs_the_same_whatever_was_read_before(config_map, paths):
    def read(paths, before=None):
        reader = Reader(before and before.parsed)
        for path in paths:
            reader.read(path, config_map("same").encode(), limits.Budget())
        return reader

    assert read(paths, read(["original", "copy"])).weight == read(paths).weight
