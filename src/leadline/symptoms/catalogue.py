"""The wordings that Helm and Kubernetes use for each kind of failure."""

import re
from functools import cache
from typing import NamedTuple

from leadline.model.report import Family


class Symptom(NamedTuple):
    kind: str
    family: Family
    text: str
    fields: dict[str, str]
    """The names that the wording gives, such as a webhook's."""


_WEBHOOK = r'webhook "(?P<webhook>[^"]+)"'
_CALLING = rf"(?:failed calling (?:admission )?{_WEBHOOK}|conversion webhook for (?P<converts>.{{1,200}}?) failed)"
_TEMPLATE = r"(?P<file>[^\s:()]+):(?P<line>\d+)"

# The first match wins, so a wording that can quote or wrap another comes before it.
_CATALOGUE: tuple[tuple[str, Family, str], ...] = (
    ("template-fail", "render-error", rf"execution error at \({_TEMPLATE}[:\d]*\): (?P<message>.*)"),
    ("webhook-denied", "admission-denied", rf"admission {_WEBHOOK} denied the request:? ?(?P<message>.*)"),
    ("policy-denied", "admission-denied", r"ValidatingAdmissionPolicy '(?P<policy>[^']+)'(?: with binding '(?P<binding>[^']+)')? denied request: (?P<message>.*)"),
    ("no-dry-run", "unrecognised", rf"admission {_WEBHOOK} does not support dry run"),
    ("webhook-tls", "webhook-tls", rf"{_CALLING}.*?(?P<message>(?:x509|tls): .*|server gave HTTP response.*|unable to (?:load|parse).*)"),
    ("webhook-unreachable", "webhook-unreachable", rf"{_CALLING}: (?P<message>.*)"),
    ("forbidden", "rbac", r'User "(?P<user>[^"]*)" cannot (?P<verb>\w+) resource "(?P<resource>[^"]+)" in API group "(?P<group>[^"]*)"(?: in the namespace "(?P<namespace>[^"]+)")?'),
    ("escalation", "rbac", r'user "(?P<user>[^"]*)".* is attempting to grant RBAC permissions not currently held:\s*(?P<message>.*)'),
    ("values-schema", "values-schema", r"values don't meet the specifications of the schema\(s\) in the following chart\(s\):\s*(?P<message>.*)"),
    ("template-parse", "render-error", rf"parse error (?:at|in) \({_TEMPLATE}[:\d]*\): (?P<message>.*)"),
    ("template-yaml", "render-error", r"YAML parse error on (?P<file>[^\s:]+): (?P<message>.*)"),
    ("template-exec", "render-error", rf"(?:template: )?{_TEMPLATE}:\d+:?\s+executing (?P<message>.*)"),
    ("post-renderer", "render-error", r"error while (?:running|parsing) post[- ]render.*?: (?P<message>.*)"),
    ("kube-version", "kube-version", r"chart requires kubeVersion: (?P<wanted>.+?) which is incompatible with Kubernetes (?P<actual>\S+)"),
    ("pending", "release-stuck", r"another operation \(install/upgrade/rollback\) is in progress"),
    ("no-deployed", "release-stuck", r'"(?P<release>[^"]+)" has no deployed releases'),
    ("ownership", "ownership", r'(?P<kind>\w+) "(?P<name>[^"]+)" in namespace "(?P<namespace>[^"]*)" exists and cannot be imported'),
    ("unserved", "missing-crd", r'no matches for kind "(?P<kind>[^"]+)" in version "(?P<api_version>[^"]*)"'),
    ("no-original", "invalid-object", r'no (?P<kind>\w+) with the name "(?P<name>[^"]+)" found'),
    ("client-validation", "invalid-object", r"error validating data: (?P<message>.*)"),
    ("unbuildable", "invalid-object", r"unable to build kubernetes objects? (?:from|for) .*?: (?P<message>.*)"),
    ("unpatchable", "invalid-object", r"failed to create patch: (?P<message>.*)"),
    ("unnamed", "invalid-object", r"resource name may not be empty|metadata.name and metadata.generateName cannot both be set"),
    ("namespace-missing", "namespace", r'namespaces "(?P<namespace>[^"]+)" not found'),
    ("namespace-terminating", "namespace", r"unable to create new content in namespace (?P<namespace>\S+) because it is being terminated"),
    ("quota-exceeded", "quota", r"exceeded quota: (?P<quota>[^,]+), (?P<message>.*)"),
    ("quota-unspecified", "quota", r"failed quota: (?P<quota>[^:]+): (?P<message>must specify.*)"),
    ("write-race", "unrecognised", r"Operation cannot be fulfilled on .*the object has been modified|status unknown for quota"),
    ("pod-security", "admission-denied", r"violates PodSecurity (?P<message>.*)"),
    ("limit-range", "admission-denied", r"(?P<message>(?:m(?:ax|in)imum \S+ usage|\S+ max limit to request ratio) per .*)"),
    ("pod-reference", "admission-denied", r'error looking up service account|no PriorityClass with name|RuntimeClass "[^"]+" not found'),
    ("field-conflict", "field-conflict", r"Apply failed with \d+ conflicts?: "),
    ("stored-versions", "stale-crd", r'status\.storedVersions\[\d+\]: Invalid value: "(?P<version>[^"]+)"'),
    ("too-large", "release-too-large", r"(?:data|\[\]): Too long: .{0,30}1048576|request is too large|[Rr]equest entity too large|message larger than max"),
    ("undeclared-field", "invalid-object", r'(?P<field>\.\S+): field not declared in schema|strict decoding error: unknown field "(?P<strict>[^"]+)"'),
    ("immutable", "immutable-field", r"(?<![\w\"./-])immutable(?![\w\"/-])|updates to .{1,200}? (?:are|is) forbidden|may not (?:be )?change|can(?:not|'t| not) (?:be )?(?:change|modif|update)|can not be less than (?:previous|status)|only dynamically provisioned pvc can be resized"),
    ("malformed", "invalid-object", r"failed to create typed (?:patch|live) object|cannot be handled as a|cannot unmarshal|unrecognized type|illegal base64|doesn't match \$setElementOrder|does not contain declared merge key|cannot restore \w+ from|quantities must match"),
    ("already-exists", "ownership", r'"(?P<name>[^"]+)" already exists'),
    ("invalid", "invalid-object", r'" is invalid(?::|$)|does not match the namespace'),
    ("plugin-denied", "admission-denied", r'" is forbidden: (?P<message>.*)'),
    ("dependency-missing", "chart-source", r"found in Chart\.yaml, but missing in charts/ directory: (?P<message>.*)"),
    ("values-file", "values-source", r"^(?:failed parsing --set-file data: )?(?:open|read) (?P<file>.+?): |^failed to parse (?P<unparsed>.+?): |^(?:failed to fetch|Get) \"?(?P<url>[^\s\"]+)"),
    ("chart-unloadable", "chart-source", r'^path ".*" not found|Chart\.yaml|^validation: chart|cannot load |(?:not appear to be|does not seem to be) a|^chart file|charts are not installable|error unpacking|invalid chart apiVersion|^stat |provenance|sha256 sum does not match|no repository definition|could not (?:download|find)|chart illegally'),
)  # fmt: skip


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL)


def classify(message: str) -> Symptom:
    """What one error message says. Its kind is `unknown` if no wording matches."""
    for kind, family, pattern in _CATALOGUE:
        if match := _compiled(pattern).search(message):
            return Symptom(kind, family, message, match.groupdict(""))
    return Symptom("unknown", "unrecognised", message, {})
