"""Failures to reach the cluster, the chart or the values, as logs show them."""

from leadline.symptoms.wording import Wording

VALUES = (
    # Flux's chartutil, and helm-controller before it
    Wording(
        "values-reference",
        "values-source",
        r"could not (?:resolve|find) (?:optional )?(?P<kind>Secret|ConfigMap) "
        r"(?:chart values reference )?'(?:(?P<namespace>[^'/]*)/)?(?P<name>[^']+)'"
        r"(?: with key '(?P<key>[^']+)')?",
    ),
    Wording(
        "values-reference",
        "values-source",
        r"(?:missing key|unable to (?:read values|merge value) from key) '(?P<key>[^']+)' "
        r"(?:in|from) (?P<kind>Secret|ConfigMap) '(?:(?P<namespace>[^'/]*)/)?(?P<name>[^']+)'",
    ),
    # Flux's first Helm operator, and kustomize-controller's substitution
    Wording(
        "values-reference",
        "values-source",
        r"failed to compose values|could not find key \S+ in (?:Secret|ConfigMap)"
        r"|substitute from '(?P<kind>Secret|ConfigMap)/(?P<name>[^']+)'"
        r"|variable not set \(strict mode\)|key \S+ is missing from (?:secret|configmap)",
    ),
    # Helm's cli/values, source-controller, helmfile and Argo CD
    Wording(
        "values-file",
        "values-source",
        r"\bopen (?P<file>(?:<[^>]*>)?\S{0,300}?(?<!Chart)(?<!index)(?<!repositories)\.ya?ml): "
        r"(?:no such file|permission denied|The system cannot find)"
        r"|failed to parse (?P<unparsed>(?:<[^>]*>)?\S+): error (?:convert|unmarshal|read)"
        r"|failed parsing --set|no values file found at|values files? merge error"
        r"|values file matching .{1,300}? does not exist|failed to (?:merge|load) (?:chart )?values"
        r"|error resolving (?:helm )?values? file|failed to render values files?"
        r"|cannot load values\.yaml|failed to read values file",
    ),
)

CHARTS = (
    # Helm's action/install.go and downloader/manager.go
    Wording(
        "dependency-missing",
        "chart-source",
        r"found in (?:Chart|requirements)\.yaml,? but missing in charts/ directory"
        r"|lock file \(\w+\.lock\) is out of sync|no repository definition for"
        r"|[Cc]an't get a valid version for (?:repositories|dependency|\d+ subchart)",
    ),
    # Helm's repo/index.go and registry/, and source-controller
    Wording(
        "chart-not-found",
        "chart-source",
        r'chart "(?P<chart>[^"]+)" (?:version "[^"]*" )?(?:matching .{0,60}?)?not found in '
        r"|no chart (?:name|version) found|no '[^']+' chart with version matching"
        r"|[Cc]ould not locate a version matching|nable to locate any tags in"
        r"|failed to get chart version for remote reference|no cached repo found"
        r"|Error:(?: \w+ FAILED:)? (?:repo \S+ not found|no repositories)",
    ),
    # Helm's downloader and getter, oras, source-controller, Argo CD and the Terraform provider
    Wording(
        "chart-unfetched",
        "chart-source",
        r"is not a valid chart repository|failed to download \"|could not download (?:chart|\w+://)"
        r"|failed to fetch (?:https?://\S+ : |Helm repo|chart)|[Ee]rror locating chart"
        r"|Unable to locate chart|chart pull error|app path does not exist"
        r"|failed to (?:pull|download|locate|add directory for) (?:the )?chart"
        r'|failed to perform "\w+" on source|error fetching chart|invalid chart reference'
        r"|helm repos? \S+ (?:is|are) not permitted|repo \S+ is not permitted in project"
        r"|`helm (?:pull|fetch|registry|repo|dependency)[^`]*` failed|failed to pull artifact"
        r"|failed to resolve URL of repo|unable to get (?:app details|tags|index)"
        r"|could not find protocol handler|[Nn]on-absolute URLs should be|invalid chart URL format"
        r"|manifest does not contain (?:a layer|minimum)|failed to (?:load|verify) artifact"
        r"|failed to checkout and determine revision|failed to determine artifact digest"
        r"|failed to login to (?:OCI )?registry|[Cc]ould not load chart",
    ),
    # Helm's chart/loader and chart/metadata.go
    Wording(
        "chart-unloadable",
        "chart-source",
        r"Chart\.ya?ml(?: file)?(?: is missing|: no such file)|cannot load Chart\.yaml"
        r"|validation: chart\."
        r"|(?:not appear|does not seem) to be a (?:gzipped|valid chart|chart)"
        r'|charts are not installable|error unpacking \S+ in|path "[^"]*" not found'
        r"|apiVersion '\w+' is not valid\. The value must be|chart illegally contains"
        r"|sha256 sum does not match|is larger than the maximum (?:file )?size",
    ),
)

# The same causes in words that other programs use too.
DOWNLOADS = (
    Wording(
        "chart-unfetched",
        "chart-source",
        r"failed to (?:authorize|do request|resolve reference)|pull access denied"
        r"|unexpected status (?:code |from \w+ request)|/v2/\S{1,300}/(?:manifests|tags)/"
        r"|/index\.yaml|\.tgz\b"
        r"|failed to fetch (?:anonymous|oauth) token|/[\w.-]+:[\w.+-]+: not found",
    ),
)

CLUSTER = (
    # client-go's discovery
    Wording(
        "api-unavailable",
        "cluster-unreachable",
        r"unable to retrieve the complete list of server APIs: (?P<api_version>[\w.-]+/\w+)",
    ),
    # Helm's kube/client.go and action/action.go, kubectl, and Helm 2's client
    Wording(
        "unreachable",
        "cluster-unreachable",
        r"[Kk]ubernetes cluster (?:is )?unreachable|cluster reachability check failed"
        r"|could not get (?:server version|apiVersions) from Kubernetes"
        r"|Unable to connect to the server|The connection to the server \S+ was refused"
        r"|You must be logged in to the server|server has asked for the client to provide cred"
        r"|invalid configuration: no configuration has been provided|getting credentials: "
        r"|exec plugin: invalid apiVersion|could not find (?:a ready )?tiller"
        r"|could not (?:get|find) KubeConfig secret",
    ),
)

# Go's network errors, which say nothing of their own about who was called.
CONNECTIONS = (
    Wording(
        "unreachable",
        "cluster-unreachable",
        r"https?://[^\s/]+(?:/k8s/clusters/[\w-]+)?/(?:apis?|version|openapi)\b\S* "
        r"(?:dial tcp|net/http|x509|tls|(?:unexpected )?EOF|read tcp|http2|proxyconnect)"
        r"|http2: client connection lost|etcdserver: (?:leader changed|request timed out|no leader)"
        r'|the server is currently unable to handle the request|context "[^"]+" does not exist'
        r"|failed to (?:query with labels|list|create|get \S+): (?:Unauthorized|context deadline)"
        r"|error loading config file",
    ),
)
