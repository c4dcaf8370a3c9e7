"""Recognises each message, and judges how surely it reports a failure."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from leadline.explain.unwrap import Message
from leadline.symptoms import Symptom, recognise


class Voice(IntEnum):
    """Who speaks, in order of authority."""

    DEPLOYER = 0
    """Helm, a tool that drives it or the API server says that it failed."""
    ERROR = 1
    """Some program reports an error."""
    PLAIN = 2
    WARNING = 3
    """A program warns, and goes on."""


class Sighting(NamedTuple):
    symptom: Symptom
    message: Message
    voice: Voice
    place: int
    distinct: bool
    """Its words are Helm's or Kubernetes' own, and not such as any program might use."""


_DEPLOYER = re.compile(
    # Helm
    r'(?:UPGRADE|INSTALLATION|INSTALL|ROLLBACK) FAILED|msg="(?:upgrade|install) failed'
    r'|[Rr]elease "?\S+ failed[:,]|Upgrade "\S+" failed|cannot patch "|unable to build kubernetes'
    r"|failed to (?:create resource|replace object|install CRD)|error validating data"
    r"|-(?:install|upgrade) hooks failed: "
    # Flux and Fleet
    r"|[Hh]elm (?:install|upgrade|rollback|test|uninstall|release|sync) failed|dry-run failed"
    r"|(?:Install|Upgrade|Artifact|Reconciliation|Build)Failed [\w\"']+ |apply failed:"
    r"|ErrApplied\(\d+\) \[|\[Cluster \S+ not installed: "
    # Argo CD
    r"|ComparisonError|SyncError|InvalidSpecError|failed to apply, reason|tasks are not valid"
    r"|tasks completed unsuccessfully|[Ff]ailed to (?:generate manifest|load target state)"
    # helmfile, Ansible, Terraform and others that drive Helm
    r"|[Ff]ailed (?:processing|to (?:install|upgrade|deploy)) (?:[Hh]elm )?(?:release|chart)"
    r"|Failure when executing Helm|[Ee]rror (?:upgrading|installing) (?:chart|release)"
    r'|Error: installation failed|Helm release "\S+" was created but|\d: resource "helm_release"'
    # The API server
    r'|Error from server|\w" is invalid: |Error creating: |Apply failed with \d'
    r"|field not declared in schema|strict decoding error"
)
_ERROR = re.compile(
    r"(?:^|[\s\"'`(\[])(?:Error|ERROR|error|FATAL|fatal|panic|FAILED)(?::|!|\] )"
    r"|^(?:✗|ERROR|FATA|Warning \w+ |context deadline exceeded)|reconciliation failed"
    r'|level"?[=:] ?"?(?:error|fatal|ERROR)|\b(?:err|error)(?:=|": ?)"[^"]'
)
_WARNING = re.compile(
    r"\bW\d{4} |^(?:\W*|\w+\.go:\d+: )(?:[Ww]arning:|WARNING|WARN)(?! Hook)|\(ignored\)"
    r'|memcache\.go|reflector\.go|level"?[=:] ?"?(?:warn|WARN|DEBUG)|\[debug\]'
    r"|[Ii]gnoring delete failure"
)
# CI systems print a script before they run it, and scripts look for these very messages.
_SOURCE_CODE = re.compile(r"^(?:\+ |\$ )?(?:echo|grep|if|elif) |\| grep -|\b(?:Errorf|Wrapf?)\(\W")


def sightings(messages: Iterable[Message], failed: bool = False) -> list[Sighting]:
    """The messages that are recognised or that report a failure. `failed` says that all do."""
    found = []
    for place, message in enumerate(messages):
        if _SOURCE_CODE.search(message.text):
            continue
        voice = Voice.DEPLOYER if failed else _voice(message)
        symptom, distinct = _recognised(message.text, voice)
        if symptom.kind != "unknown" or voice <= Voice.ERROR:
            found.append(Sighting(symptom, message, voice, place, distinct))
    return found


@lru_cache(maxsize=1024)
def _recognised(text: str, voice: Voice) -> tuple[Symptom, bool]:
    if voice == Voice.DEPLOYER:
        return recognise(text, failed=True), True
    symptom = recognise(text, failed=False)
    distinct = symptom.kind != "unknown"
    return recognise(text, failed=True) if distinct or voice == Voice.ERROR else symptom, distinct


def _voice(message: Message) -> Voice:
    if _DEPLOYER.search(message.text):
        return Voice.DEPLOYER
    if _WARNING.search(message.text) and "Error: " not in message.text:
        return Voice.WARNING
    return Voice.ERROR if _ERROR.search(message.text) else Voice.PLAIN
