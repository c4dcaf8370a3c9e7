"""Hooks, waits and controllers' states: what happens once the objects have been accepted."""

from leadline.symptoms.wording import Wording

_HOOK = r"(?P<hook>(?:pre|post)-(?:install|upgrade|rollback|delete))"

HOOKS = (
    # Helm's action/hooks.go: the hook of an earlier run is still there.
    Wording(
        "hook-leftover",
        "hook-failed",
        rf'Hook {_HOOK} \S+ failed: .{{0,200}}?"[^"]+" already exists',
    ),
)

HOOK_FAILURES = (
    # Helm's action/install.go and upgrade.go
    Wording("hook-failed", "hook-failed", rf"{_HOOK} hooks? failed"),
    Wording("hook-failed", "hook-failed", rf"(?:failed|warning: Hook) {_HOOK}\b"),
    # Helm's kube/client.go, the Job controller, Flux's tests and Argo CD's hooks
    Wording(
        "hook-failed",
        "hook-failed",
        r"\b[Jj]ob (?:\S+ )?failed: (?:BackoffLimit|Deadline)Exceeded|[:*] pod \S+ failed(?:$|\W)"
        r"|Job has reached the specified backoff limit|Job was active longer than specified"
        r"|Helm test failed|(?:Pre|Post)Sync hook \S* ?failed",
    ),
)

# The kubelet and the scheduler: why a workload does not become ready.
PODS = (
    Wording(
        "image-pull",
        "timeout",
        r'(?:Failed to pull|Back-off pulling) image "(?P<image>[^"]+)"'
        r"|ImagePullBackOff|ErrImage(?:Never)?Pull|InvalidImageName",
    ),
    Wording(
        "unbound-claim",
        "timeout",
        r"has unbound (?:immediate )?PersistentVolumeClaims|no persistent volumes available for"
        r'|persistentvolumeclaim "[^"]+" not found|storageclass\S* "[^"]+" not found',
    ),
    Wording("unschedulable", "timeout", r"\b0/\d+ nodes are available"),
    Wording(
        "pod-config",
        "timeout",
        r'(?:Error|MountVolume\.SetUp failed for volume "[^"]+" ): '
        r'(?:secret|configmap) "[^"]+" not found|CreateContainerConfigError'
        r"|couldn't find key \S+ in (?:Secret|ConfigMap)",
    ),
    Wording(
        "crash-loop", "timeout", r"CrashLoopBackOff|Back-off restarting failed container|OOMKilled"
    ),
)

WAITS = (
    # kustomize-controller
    Wording(
        "health-check",
        "timeout",
        r"[Hh]ealth check failed (?:after|for)|timeout waiting for: \[|failed early due to stalled",
    ),
    # apimachinery's wait, Helm 4's kube/statuswait.go and the Deployment controller. The rate
    # limiter is merely what notices that Helm's time is up.
    Wording(
        "wait-timeout",
        "timeout",
        r"timed out waiting for the condition|rate limiter Wait returned an error"
        r"|would exceed context deadline|resource not ready, name: |not ready\. status: "
        r"|exceeded its progress deadline|ProgressDeadlineExceeded|Progress deadline exceeded",
    ),
)

DEADLINES = (Wording("wait-timeout", "timeout", r"context deadline exceeded"),)

CONTROLLERS = (
    # helm-controller
    Wording(
        "source-not-ready",
        "chart-source",
        r"(?P<kind>HelmChart|HelmRepository|OCIRepository|GitRepository) "
        r"'(?P<namespace>[^'/]+)/(?P<name>[^']+)' is not ready"
        r"|Source (?:is )?not ready|Source artifact not found",
    ),
    Wording(
        "dependency",
        "dependency",
        r"dependency '(?:(?P<namespace>[^'/]+)/)?(?P<name>[^']+)' "
        r"(?:is not ready|not found|revision is not up to date)"
        r"|dependencies do not meet ready condition",
    ),
    Wording(
        "dependency",
        "dependency",
        r"unable to get '(?P<namespace>[^'/]+)/(?P<name>[^']+)' dependency",
    ),
    # Fleet's agent
    Wording(
        "dependency", "dependency", r"dependent bundle\(s\) are not ready: \[?(?P<name>[\w.-]*)"
    ),
    Wording(
        "retries-exhausted",
        "retries-exhausted",
        r"(?:install|upgrade) retries exhausted|exceeded maximum retries|RetriesExceeded"
        r"|Failed to (?:install|upgrade) after \d+ attempt|missing target release for rollback"
        r"|previous release attempt remediation failed",
    ),
)

# A healthy rollout passes through these too, so they are never a failure by themselves.
STATES = (
    # Helm's kube/ready.go
    Wording("not-ready-yet", "timeout", r"\b[A-Z]\w+ is not (?:ready|bound|completed): \S+/"),
    # kstatus
    Wording("generation-lag", "timeout", r"generation is \d+, but latest observed generation is"),
    # helm-controller's remediation
    Wording(
        "remediation", "retries-exhausted", r"Helm (?:rollback|uninstall)\b.{0,200}? succeeded"
    ),
)
