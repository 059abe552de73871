"""One Estate against kubectl and Helm. Each measurement has a control plane of its own, and returns named figures."""

import asyncio
import itertools
import statistics
import subprocess
from pathlib import Path

import yaml

from bench import workload
from bench.rig import HOME, Stopwatch, fresh, is_ready, quiet_machine
from bench.workload import NAMESPACE
from estate.model.resource import CONFIG_MAPS, ESTATES
from estate.sandbox.errors import SandboxError
from tests.harness.manifests import config_map, config_maps
from tests.harness.programs import PROGRAMS

CORPUS = Path(__file__).resolve().parents[2] / "shared/corpus/kube-prometheus/manifests"
TRIALS = 100


def p99(samples):
    return statistics.quantiles(samples, n=100, method="inclusive")[98]


def spent(rig, before, label=""):
    return {label + name: cpu - before[name] for name, cpu in rig.cpu_by_program().items()}


async def kubectl():
    files = workload.mixed(2000)
    async with fresh() as rig:
        first = rig.kubectl_apply(rig.write(files))
        await quiet_machine()
        again = rig.kubectl_apply(rig.write(workload.with_one_change(files, "2")))
        one = (rig.write({"a.yaml": workload.as_yaml(workload.small("one", str(n))[:1])}, "one") for n in range(11))
        return {"kubectl": first, "kubectl again": again, "kubectl one": statistics.median(map(rig.kubectl_apply, one))}


async def helm():
    files = {f"templates/{name}": text for name, text in workload.mixed(2000).items()}
    async with fresh() as rig:
        chart = rig.write(files | {"Chart.yaml": "{apiVersion: v2, name: bench, version: 1.0.0}"})
        command = [
            PROGRAMS.find("helm"),
            "install",
            "bench",
            chart,
            "-n",
            NAMESPACE,
            "--kubeconfig",
            rig.plane.kubeconfig,
        ]
        with Stopwatch() as watch:
            subprocess.run(command, check=True, capture_output=True, env={"HOME": str(rig.folder)})
        return {"helm": watch.seconds}


async def floor():
    bodies = [body for text in workload.mixed(2000).values() for body in yaml.load_all(text, yaml.CSafeLoader)]
    async with fresh() as rig:
        with Stopwatch() as watch:
            await rig.apply_all(bodies)
        return {"floor": watch.seconds}


async def without_preflight():
    async with fresh(operator=True) as rig:
        rig.repository.commit(workload.mixed(2000))
        before = rig.cpu_by_program()
        seconds = await rig.time_to_ready(rig.estate("large", validation="None"))
        return {"no preflight": seconds} | spent(rig, before)


async def estate():
    files = workload.mixed(2000)
    async with fresh(operator=True) as rig:
        rig.repository.commit(files)
        before = rig.cpu_by_program()
        figures = {"first": await rig.time_to_ready(rig.estate("large"))}
        figures |= spent(rig, before, "2,000 ")
        applies = rig.requests("apply")
        figures["one change"] = await one_change(rig, files, 2)
        figures["one change applies"] = rig.requests("apply") - applies
        figures["repair"], figures["repair CPU"] = await repairs(rig)
        figures["conflict"] = p99([await conflict(rig, "large", f"app-{number}-2") for number in range(TRIALS)])
        return figures


async def one_change(rig, files, value):
    """From the push to Ready."""
    commit = rig.repository.commit(workload.with_one_change(files, str(value)))
    await quiet_machine()
    with Stopwatch() as watch:
        await rig.push()
        await rig.until_ready("large", commit)
    return watch.seconds


async def repairs(rig):
    """Their p99, and the operator's CPU time for each in milliseconds."""
    await quiet_machine()
    before = rig.cpu_seconds()
    times = [await repair(rig, f"app-{number}-1") for number in range(TRIALS)]
    return p99(times), 1000 * (rig.cpu_seconds() - before) / TRIALS


async def repair(rig, name, *, bare=False):
    """From the delete to the object's return. With `bare` there is no operator in it: we send the same requests."""
    await asyncio.sleep(0.05)  # the last trial's pass has ended
    old = (await rig.api.get(CONFIG_MAPS, NAMESPACE, name))["metadata"]
    with Stopwatch() as watch:
        await rig.api.delete(CONFIG_MAPS, NAMESPACE, name, uid=old["uid"], version=old["resourceVersion"])
        if bare:
            await rig.api.get(CONFIG_MAPS, NAMESPACE, name)
            await rig.apply_all([config_map(name)])
        await rig.until(CONFIG_MAPS, NAMESPACE, name, lambda body: body["metadata"]["uid"] != old["uid"])
    return watch.seconds


async def conflict(rig, estate_name, name):
    """From an edit to its entry in status."""
    await asyncio.sleep(0.05)
    with Stopwatch() as watch:
        await rig.api.patch(CONFIG_MAPS, NAMESPACE, name, {"data": {"value": "edited"}}, manager="bench")
        await rig.until(ESTATES, HOME, estate_name, lambda body: body["status"].get("conflicts"))
    await rig.api.patch(CONFIG_MAPS, NAMESPACE, name, {"data": {"value": None}}, manager="bench")
    await rig.until(ESTATES, HOME, estate_name, is_ready)
    return watch.seconds


async def twenty_thousand():
    files = workload.mixed(20_000)
    async with fresh(operator=True) as rig:
        rig.repository.commit(files)
        await rig.time_to_ready(rig.estate("small", source={"inline": workload.as_yaml(config_maps(50))}))
        await rig.apply_all([config_map("bare")])
        names = itertools.cycle(f"map-{number}" for number in range(50))
        alone = [await repair(rig, next(names)) for _ in range(TRIALS)]
        before = rig.cpu_by_program()
        large, beside, bare = asyncio.create_task(rig.time_to_ready(rig.estate("large"))), [], []
        while not large.done():
            beside.append(await repair(rig, next(names)))
            await asyncio.sleep(0.3)
            bare.append(await repair(rig, "bare", bare=True))
        cpu = spent(rig, before, "20,000 ")
        return cpu | {
            "20,000 repair CPU": (await repairs(rig))[1],
            "20,000": large.result(),
            "20,000 MB": rig.megabytes("VmHWM"),
            "20,000 one change": statistics.median([await one_change(rig, files, value) for value in range(2, 7)]),
            "alone": p99(alone),
            "beside": p99(beside),
            "beside, bare": p99(bare),
        }


async def snapshots():
    """Pairs of commits to one Estate, with and without a snapshot."""
    files, times = workload.mixed(2000), {0: [], 5: []}
    async with fresh(operator=True) as rig:
        rig.repository.commit(files)
        for number, limit in enumerate([0, 5] * 15, 2):
            await rig.time_to_ready(rig.estate("large", history={"limit": limit}))
            times[limit].append(await one_change(rig, files, number))
        stored = await rig.snapshot_kilobytes()
    return {"snapshot": statistics.median(times[5]), "no snapshot": statistics.median(times[0]), "snapshot kB": stored}


async def kube_prometheus():
    if not CORPUS.is_dir():
        print(f"kube-prometheus is not at {CORPUS}, so that line is left out")
        return {}
    async with fresh() as rig:
        with Stopwatch() as by_kubectl:
            for runs in range(1, 10):
                try:
                    rig.plane.kubectl("apply", "--server-side", "-R", "-f", CORPUS)
                    break
                except SandboxError:
                    assert runs < 9
    async with fresh(operator=True) as rig:
        rig.repository.commit(CORPUS)
        seconds = await rig.time_to_ready(
            rig.estate("monitoring", scope={"namespaces": ["*"], "clusterResources": True})
        )
        stored = await rig.snapshot_kilobytes()
    return {
        "prometheus": seconds,
        "prometheus kB": stored,
        "prometheus kubectl": by_kubectl.seconds,
        "prometheus runs": runs,
    }
