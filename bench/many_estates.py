"""A thousand Estates of four objects, on one git repository that each polls every minute."""

import asyncio
from contextlib import aclosing

from bench import workload
from bench.rig import HOME, Stopwatch, fresh, is_ready, quiet_machine
from bench.workload import NAMESPACE
from estate.cluster.api import Selection
from estate.cluster.watch import Changed, follow
from estate.model.resource import CONFIG_MAPS, ESTATES, SECRETS, SERVICE_ACCOUNTS
from tests.harness.manifests import config_map

NAMES = [f"team-{number}" for number in range(1000)]
WINDOW = 60  # each Estate polls once


def files(value, shrunk=(), names=NAMES):
    """The Estates in `shrunk` drop an object."""
    return {f"{name}/all.yaml": workload.as_yaml(workload.small(name, value)[name in shrunk :]) for name in names}


async def five_thousand():
    names = [f"team-{number}" for number in range(5000)]
    async with fresh(operator=True) as rig:
        commit, before = rig.repository.commit(files("1", names=names)), rig.cpu_seconds()
        with Stopwatch() as creation:
            await rig.apply_all([rig.estate(name, name) for name in names], HOME)
            await all_ready(rig, commit, names=names)
        cpu = 1000 * (rig.cpu_seconds() - before) / len(names)
        return {"5,000 created": creation.seconds, "5,000 CPU": cpu, "5,000 MB": rig.megabytes("VmHWM")}


async def thousand():
    async with fresh(operator=True) as rig:
        commit, before = rig.repository.commit(files("1")), rig.cpu_seconds()
        with Stopwatch() as creation:
            await rig.apply_all([rig.estate(name, name) for name in NAMES], HOME)
            await all_ready(rig, commit)
        figures = {"1,000 created": creation.seconds, "1,000 CPU": 1000 * (rig.cpu_seconds() - before) / len(NAMES)}
        figures["small kB"] = await rig.snapshot_kilobytes()
        figures |= {f"rest {name}": value for name, value in (await watched(rig)).items()}
        commit, fetches = rig.repository.commit(files("2")), rig.repository.fetches
        with Stopwatch() as rollout:
            await rig.push()
            await all_ready(rig, commit)
        figures |= {"commit": rollout.seconds, "commit fetches": rig.repository.fetches - fetches}
        figures |= {"1,000 MB": rig.megabytes("VmHWM")} | await restart(rig)
        megabytes = rig.megabytes()
        crowded = await watched(rig, rig.apply_all(config_map(f"foreign-{number}") for number in range(20_000)))
        return figures | {"foreign requests": crowded["requests"], "foreign memory": crowded["MB"] / megabytes}


async def prunes():
    """Every Estate's scope covers every orphan, so each is asked about each."""
    async with fresh(operator=True) as rig:
        commit, figures = rig.repository.commit(files("1")), {}
        await rig.apply_all([rig.estate(name, name, prune={"grace": "0s"}) for name in NAMES], HOME)
        await all_ready(rig, commit)
        for label, names in (("one prune", NAMES[:1]), ("all prune", NAMES)):
            await quiet_machine()
            commit, asks = rig.repository.commit(files("1", names)), rig.repository.asks
            with Stopwatch() as pruning:
                await rig.push()
                await all_ready(rig, commit, is_pruned)
            figures |= {label: pruning.seconds, f"{label} asks": rig.repository.asks - asks}
        assert len(await rig.api.list(CONFIG_MAPS, Selection(NAMESPACE, "estate.dev/managed"))) == len(NAMES)
        return figures


async def children():
    """One parent applies them all, so each must ask it. None could take another's orphan."""
    async with fresh(operator=True) as rig:
        declared = [rig.estate(name, name, prune={"grace": "0s"}, policy={"shared": "Refuse"}) for name in NAMES]
        of_parent = {"parent/all.yaml": workload.as_yaml(declared)}
        commit = rig.repository.commit(files("1") | of_parent)
        await rig.apply_all([rig.estate("parent", "parent", scope={})], HOME)
        await all_ready(rig, commit)
        await quiet_machine()
        commit, before = rig.repository.commit(files("1", NAMES) | of_parent), rig.cpu_seconds()
        with Stopwatch() as pruning:
            await rig.push()
            await all_ready(rig, commit, is_pruned)
        assert len(await rig.api.list(CONFIG_MAPS, Selection(NAMESPACE, "estate.dev/managed"))) == len(NAMES)
        return {"children prune": pruning.seconds, "children CPU": 1000 * (rig.cpu_seconds() - before) / len(NAMES)}


def is_pruned(estate, commit):
    return is_ready(estate, commit) and not estate["status"].get("held")


async def all_ready(rig, commit, done=is_ready, names=NAMES):
    waiting = set(names)
    async with asyncio.timeout(900), aclosing(follow(rig.api, ESTATES, Selection(HOME))) as events:
        async for event in events:
            found = [event.body] if isinstance(event, Changed) else event.items
            waiting -= {estate["metadata"]["name"] for estate in found if done(estate, commit)}
            if not waiting:
                return


async def watched(rig, *meanwhile):
    await quiet_machine()
    requests, writes = rig.requests(), rig.writes()
    cpu = rig.cpu_seconds()  # between the scrapes, which are not the operator's own work
    with Stopwatch() as window:
        await asyncio.gather(asyncio.sleep(WINDOW), *meanwhile)
    used = {"cpu": 100 * (rig.cpu_seconds() - cpu) / window.seconds, "MB": rig.megabytes()}
    return used | {"requests": (rig.requests() - requests) / window.seconds, "writes": rig.writes() - writes}


async def restart(rig):
    async def versions():
        lists = [
            await rig.api.list(kind, Selection(metadata_only=True))
            for kind in (ESTATES, CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS)
        ]
        found = (
            item["metadata"]
            for items in lists
            for item in items
            if item["metadata"].get("namespace") in (HOME, NAMESPACE)
        )
        return {metadata["uid"]: metadata["resourceVersion"] for metadata in found}

    await quiet_machine()
    before = await versions()
    with rig.operator.down():
        pass
    with Stopwatch() as catching_up:
        await asyncio.sleep(1)  # well into the catching up
        newcomer = await rig.time_to_ready(
            rig.estate("new", source={"inline": workload.as_yaml(workload.small("new"))})
        )
        await quiet_machine()
    assert rig.requests("apply") >= 4 * len(NAMES)
    after = await versions()
    moved = sum(after.get(uid) != version for uid, version in before.items())
    return {"restart moved": moved, "restart change": newcomer, "restart catching up": catching_up.seconds}
