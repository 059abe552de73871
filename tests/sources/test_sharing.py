"""What Estates share, what they must not, and what one source's trouble does to the rest."""

import asyncio
import errno
import gc
import os
import shutil
import threading
import time
from pathlib import Path

import pytest

from estate.model.problem import Problem
from estate.sources.tree import Packer
from tests.harness.web_server import basic

APP = {"app.yaml": "one"}


def together(client, calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return client.run(gather())


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def commands_in(folder):
    """The command lines of the processes that work under `folder`."""
    commands = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(folder):
                commands.append((process / "cmdline").read_text())
        except OSError:
            continue
    return commands


def test_a_thousand_estates_share_one_ask_and_one_fetch(client, repository):
    commit = repository.commit(APP)
    started = time.monotonic()
    sources = together(client, [client.start(git={"url": repository.url}) for _ in range(1000)])
    sources.append(client.fetch(git={"url": repository.url, "ref": {"branch": "main"}}, not_before=started))
    assert {fetched.revision for fetched in sources} == {f"main@sha1:{commit}"}
    assert (repository.asks, repository.fetches) == (1, 1)


def test_a_failure_is_shared_until_someone_wants_a_newer_answer(client, web):
    source = {"url": web.url + "/app.yaml"}
    assert all(
        isinstance(result, Problem) for result in together(client, [client.start(http=source) for _ in range(9)])
    )
    web.put("/app.yaml", "one")
    assert "404" in client.error(http=source, not_before=0)
    assert len(web.requests) == 1
    assert client.files(http=source) == APP


def test_those_who_come_after_an_ask_left_share_the_next_and_outlive_a_cancelled_caller(client, web):
    answer = threading.Event()
    source = {"url": web.route("/app.yaml", lambda handler: (answer.wait(), handler.reply(200, b"old")))}

    async def scenario():
        cancelled, early = (asyncio.create_task(client.start(http=source)) for _ in range(2))
        await until(lambda: web.requests)
        cancelled.cancel()
        late = [asyncio.create_task(client.start(http=source)) for _ in range(5)]
        web.put("/app.yaml", "new")
        answer.set()
        return [fetched.tree.read("app.yaml") for fetched in await asyncio.gather(early, *late)]

    assert client.run(scenario()) == [b"old"] + [b"new"] * 5
    assert len(web.requests) == 2


def test_the_cache_gives_nothing_to_another_credential_or_to_less_trust(client, git_server, repository):
    pinned = {"url": repository.url, "ref": {"commit": repository.commit(APP)}}
    git_server.authorization = basic("ci", "right")
    right = {"username": "ci", "password": "right"}
    for source in ({"git": pinned}, {"git": {"url": repository.url}}, {"http": {"url": git_server.put("/a", "a")}}):
        assert client.files(**source, secret=right)
        assert "401" in client.error(**source, not_before=0)
        assert "401" in client.error(**source, not_before=0, secret=right | {"password": "wrong"})
        assert "--allow-source" in client.error(**source, not_before=0, secret=right, trusted=False)


def test_hung_sources_delay_no_other(client, web):
    async def scenario():
        hung = [asyncio.create_task(client.start(http={"url": web.hang(f"/{n}")})) for n in range(120)]
        await until(lambda: len(web.requests) == len(hung))
        fetched = await client.start(http={"url": web.put("/app.yaml", "one")})
        assert not any(task.done() for task in hung)
        return fetched

    assert client.run(scenario()).tree.read("app.yaml") == b"one"


@pytest.mark.parametrize(("limit", "words"), [({"silence": 0.1}, "silent for"), ({"duration": 0.1}, "did not finish")])
def test_a_hung_source_times_out(make_client, web, limit, words):
    problem = make_client(**limit).problem(http={"url": web.hang("/a")})
    assert words in problem.message
    assert not problem.permanent


def test_git_shows_no_credentials_and_dies_with_its_caller(client, git_server, repository):
    source = {"url": repository.url.replace("//", "//ci:hunter2@"), "ref": {"commit": repository.commit(APP)}}
    git_server.hang("/repository.git/git-upload-pack")

    async def scenario():
        fetch = asyncio.create_task(client.start(git=source))
        await until(lambda: any(request.method == "POST" for request in git_server.requests))
        commands = commands_in(client.folder)
        fetch.cancel()
        await until(lambda: not commands_in(client.folder) and not list(client.folder.glob("*/*")))
        return " ".join(commands)

    commands = client.run(scenario())
    assert "remote-http" in commands
    assert "hunter2" not in commands
    assert basic("ci", "hunter2") not in commands


def test_a_server_that_echoes_the_password_is_not_quoted(client, git_server, repository):
    source = {"url": repository.url, "ref": {"commit": repository.commit(APP)}}
    kind = {"Content-Type": "application/x-git-upload-pack-result"}
    git_server.route(
        "/repository.git/git-upload-pack", lambda handler: handler.reply(200, b"0013ERR bad hunter2", kind)
    )
    assert "bad ***" in client.error(git=source, secret={"username": "ci", "password": "hunter2"})


def test_the_cache_is_bounded_and_a_held_snapshot_outlives_eviction(make_client, web):
    client = make_client(cache=400_000)
    held = client.fetch(http={"url": web.put("/app.yaml", "one")})
    for number in range(12):
        client.fetch(http={"url": web.put(f"/{number}", os.urandom(50_000).hex())})
    gc.collect()
    assert sum(file.stat().st_size for file in client.folder.glob("*/*")) <= 400_000
    assert held.tree.read("app.yaml") == b"one"


def test_an_unusable_cache_folder_is_a_passing_problem(client, repository):
    repository.commit(APP)
    client.folder.write_text("a file where the folder should be")
    assert client.files(inline="a: 1")
    problem = client.problem(git={"url": repository.url})
    assert "cannot use its cache folder" in problem.message
    assert not problem.permanent

    client.folder.unlink()
    assert client.files(git={"url": repository.url}) == APP
    shutil.rmtree(client.folder)
    assert client.files(git={"url": repository.url}) == APP


def test_a_full_disk_empties_the_cache_and_heals(client, web, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    client.fetch(http={"url": web.put("/old.yaml", "old")})
    assert list(client.folder.glob("*/*"))
    source = {"url": web.put("/app.yaml", "one")}
    with monkeypatch.context() as patch:
        patch.setattr(Packer, "store", full)
        problem = client.problem(http=source)
    assert "No space left" in problem.message
    assert not problem.permanent
    gc.collect()
    assert not list(client.folder.glob("*/*"))
    assert client.files(http=source) == APP


def test_what_a_crash_left_is_removed_and_a_live_neighbour_is_not(client, make_client, web):
    source = {"url": web.put("/app.yaml", "one")}
    neighbours = client.fetch(http=source)
    (left := client.folder / "estate-sources-crashed").mkdir()
    make_client().fetch(http=source)
    assert not left.exists()
    assert neighbours.tree.read("app.yaml") == b"one"
