"""The statuses that a real kubelet would report for each fate of a Pod."""

import ipaddress
import uuid
from datetime import UTC, datetime

from leadline.lab.api import Object

# Endpoints may not hold loopback addresses. This range is reserved for tests, and not routed.
_POD_ADDRESSES = ipaddress.ip_network("198.18.0.0/15")
# A Job gives up after this many restarts, unless its backoffLimit says otherwise.
_CRASHES = 6


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def unschedulable(message: str) -> Object:
    condition = _condition("PodScheduled", False)
    return {"conditions": [{**condition, "reason": "Unschedulable", "message": message}]}


def waiting(pod: Object, reasons: dict[str, tuple[str, str]]) -> Object:
    """Pending, with a reason and message for the named containers."""
    spec = pod["spec"]
    default = "PodInitializing" if spec.get("initContainers") else "ContainerCreating"

    def status(container: Object) -> Object:
        reason, message = reasons.get(container["name"], (default, ""))
        return _container(container, {"waiting": {"reason": reason, "message": message}})

    return {
        **_pod("Pending", initialized=not spec.get("initContainers")),
        "initContainerStatuses": [status(c) for c in spec.get("initContainers", [])],
        "containerStatuses": [status(c) for c in spec["containers"]],
    }


def running(pod: Object) -> Object:
    statuses = [_running(container) for container in pod["spec"]["containers"]]
    return _started(pod, "Running", statuses)


def exited(pod: Object, code: int) -> Object:
    statuses = [_container(c, _terminated(code)) for c in pod["spec"]["containers"]]
    return _started(pod, "Failed" if code else "Succeeded", statuses)


def crashing(pod: Object) -> Object:
    name = "{name}_{namespace}({uid})".format(**pod["metadata"])

    def status(container: Object) -> Object:
        message = f"back-off 5m0s restarting failed container={container['name']} pod={name}"
        state = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
        history = {"restartCount": _CRASHES, "lastState": _terminated(1)}
        return {**_container(container, state), **history}

    return _started(pod, "Running", [status(c) for c in pod["spec"]["containers"]])


def _started(pod: Object, phase: str, statuses: list[Object]) -> Object:
    place = uuid.UUID(pod["metadata"]["uid"]).int % _POD_ADDRESSES.num_addresses
    address = str(_POD_ADDRESSES[place])
    return {
        **_pod(phase, initialized=True, ready=all(status["ready"] for status in statuses)),
        "podIP": address,
        "podIPs": [{"ip": address}],
        "initContainerStatuses": [
            _running(container)
            if container.get("restartPolicy") == "Always" and phase == "Running"
            else {**_container(container, _terminated(0)), "ready": True}
            for container in pod["spec"].get("initContainers", [])
        ],
        "containerStatuses": statuses,
    }


def _pod(phase: str, *, initialized: bool, ready: bool = False) -> Object:
    return {
        "phase": phase,
        "startTime": now(),
        "conditions": [
            _condition("PodScheduled", True),
            _condition("Initialized", initialized),
            _condition("ContainersReady", ready),
            _condition("Ready", ready),
        ],
    }


def _condition(kind: str, holds: bool) -> Object:
    return {"type": kind, "status": str(holds), "lastTransitionTime": now()}


def _container(container: Object, state: Object) -> Object:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "state": state,
        "ready": False,
        "started": False,
        "restartCount": 0,
    }


def _running(container: Object) -> Object:
    state = {"running": {"startedAt": now()}}
    return {**_container(container, state), "ready": True, "started": True}


def _terminated(code: int) -> Object:
    times = {"startedAt": now(), "finishedAt": now()}
    return {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}
