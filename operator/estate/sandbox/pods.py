"""What a scheduler and a kubelet would report about a pod, if all its containers worked.

A pod gets no IP. The API server would dial it to call a webhook, and Endpoints may not hold a loopback address.
"""

from collections.abc import Set

from estate.model.json import Json, dig

BROKEN_TAG = "broken"
_FINISHED = ("Succeeded", "Failed")


def claim_names(pod: Json) -> list[str]:
    names = []
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            names.append(volume["persistentVolumeClaim"]["claimName"])
        elif "ephemeral" in volume:
            names.append(f"{pod['metadata']['name']}-{volume['name']}")
    return names


def awaits_scheduling(pod: Json) -> bool:
    spec = pod["spec"]
    held_back = spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]
    return not (spec.get("nodeName") or held_back or is_finished(pod))


def why_unschedulable(pod: Json, bound_claims: Set[tuple[str, str]]) -> str | None:
    if dig(pod, "metadata", "labels", "app.kubernetes.io/name") == "estate-operator":
        return "the sandbox does not simulate the operator, which runs beside the cluster"
    unbound = [name for name in claim_names(pod) if (pod["metadata"]["namespace"], name) not in bound_claims]
    return f"these claims are missing or not bound: {', '.join(unbound)}" if unbound else None


def is_finished(pod: Json) -> bool:
    return pod["status"].get("phase") in _FINISHED


def unschedulable_status(pod: Json, message: str, now: str) -> Json:
    return _with_conditions(pod["status"], {"PodScheduled": _false("Unschedulable", message)}, now)


def scheduled_status(pod: Json, now: str) -> Json:
    """The whole status. It equals the present one when there is nothing to report."""
    spec, old = pod["spec"], pod["status"]
    deleting = "deletionTimestamp" in pod["metadata"]
    exits = deleting or spec["restartPolicy"] != "Always"
    previous = {each["name"]: each for each in old.get("initContainerStatuses", []) + old.get("containerStatuses", [])}
    startable = not any(_is_broken(each["image"]) for each in spec.get("initContainers", []) + spec["containers"])

    init, initialized = [], True
    for container in spec.get("initContainers", ()):
        sidecar = container.get("restartPolicy") == "Always"
        ends = not sidecar or deleting or (exits and startable)
        status = _container_status(container, previous, now, its_turn=initialized, exits=ends)
        init.append(status | {"ready": "waiting" not in status["state"]})
        initialized = "waiting" not in status["state"]
    main = [_container_status(each, previous, now, its_turn=initialized, exits=exits) for each in spec["containers"]]

    if any("waiting" in each["state"] for each in main):
        phase = "Failed" if deleting else old["phase"]
    else:
        phase = "Succeeded" if exits else "Running"
    containers_ready = _containers_ready(phase, main)
    conditions = {
        "PodScheduled": _true(),
        "Initialized": _true() if initialized else _false("ContainersNotInitialized", "an init container is waiting"),
        "ContainersReady": containers_ready,
        "Ready": _readiness_gates(pod) if containers_ready == _true() else containers_ready,
    }
    status = {"startTime": now, **old, "phase": phase, "containerStatuses": main}
    return _with_conditions(status | ({"initContainerStatuses": init} if init else {}), conditions, now)


def _is_broken(image: str) -> bool:
    return image.partition("@")[0].endswith(f":{BROKEN_TAG}")


def _container_status(container: Json, previous: Json, now: str, *, its_turn: bool, exits: bool) -> Json:
    name, image = container["name"], container["image"]
    before = dig(previous, name, "state") or {}
    started = dig(before, "running", "startedAt") or now
    if "terminated" in before:
        state = before
    elif not its_turn:
        state = {"waiting": {"reason": "PodInitializing"}}
    elif _is_broken(image):
        message = f'Back-off pulling image "{image}": ErrImagePull: the sandbox never pulls the tag "{BROKEN_TAG}"'
        state = {"waiting": {"reason": "ImagePullBackOff", "message": message}}
    elif exits:
        state = {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": started, "finishedAt": now}}
    else:
        state = {"running": {"startedAt": started}}
    running = "running" in state
    constant = {"imageID": "", "restartCount": 0, "lastState": {}}
    return {"name": name, "image": image, "state": state, "ready": running, "started": running, **constant}


def _containers_ready(phase: str, containers: list[Json]) -> Json:
    if phase == "Succeeded":
        return _false("PodCompleted", "all containers have exited")
    unready = [each["name"] for each in containers if not each["ready"]]
    return _false("ContainersNotReady", f"containers are not ready: {', '.join(unready)}") if unready else _true()


def _readiness_gates(pod: Json) -> Json:
    met = {each["type"] for each in pod["status"].get("conditions", ()) if each["status"] == "True"}
    unmet = [
        each["conditionType"] for each in pod["spec"].get("readinessGates", ()) if each["conditionType"] not in met
    ]
    return _false("ReadinessGatesNotReady", f"readiness gates are not met: {', '.join(unmet)}") if unmet else _true()


def _true() -> Json:
    return {"status": "True"}


def _false(reason: str, message: str) -> Json:
    return {"status": "False", "reason": reason, "message": message}


def _with_conditions(status: Json, wanted: dict[str, Json], now: str) -> Json:
    """Keeps other writers' conditions, and the transition time that `minReadySeconds` counts from."""
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    for name, condition in wanted.items():
        before = conditions.get(name, {})
        since = before.get("lastTransitionTime") if before.get("status") == condition["status"] else None
        conditions[name] = {"type": name, "lastProbeTime": None, "lastTransitionTime": since or now, **condition}
    return status | {"conditions": list(conditions.values())}
