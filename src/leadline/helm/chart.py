"""Reads the parts of a chart that rules look at. Helm judges whether the chart is sound."""

import io
import tarfile
import zlib
from collections import defaultdict
from pathlib import Path

from leadline.model import yaml
from leadline.model.errors import LeadlineError
from leadline.model.manifest import objects_in
from leadline.model.objects import Json, Ref
from leadline.model.release import Chart, Document

MAX_CHART_BYTES = 200 * 1024 * 1024
MAX_NESTING = 20

_FILES = ("Chart.yaml", "requirements.yaml", "values.yaml", "values.schema.json")
_FOLDERS = ("templates", "crds", "charts")


def read_chart(path: Path) -> Chart | None:
    try:
        files = _folder(path) if path.is_dir() else _archive(path.read_bytes())
        return _chart(files, "")
    except (OSError, EOFError, tarfile.TarError, zlib.error):
        return None


def _folder(root: Path) -> dict[str, bytes]:
    paths = [root / name for name in _FILES]
    paths += [path for name in _FOLDERS[:2] for path in (root / name).rglob("*")]
    files: dict[str, bytes] = {}
    for path in (root / "charts").glob("[!._]*"):
        if path.is_dir() and len(path.parts) < 200:
            files |= {f"charts/{path.name}/{name}": data for name, data in _folder(path).items()}
        else:
            paths.append(path)
    return files | {p.relative_to(root).as_posix(): p.read_bytes() for p in paths if p.is_file()}


def _archive(packed: bytes) -> dict[str, bytes]:
    """Read in memory, so that no name in the archive can reach the disk."""
    files, size = {}, 0
    with tarfile.open(fileobj=io.BytesIO(packed), mode="r:gz") as archive:
        for member in archive:
            size += member.size + tarfile.BLOCKSIZE
            if size > MAX_CHART_BYTES:
                raise LeadlineError(f"the chart unpacks to more than {MAX_CHART_BYTES >> 20} MiB")
            name = member.name.partition("/")[2]
            wanted = name in _FILES or name.partition("/")[0] in _FOLDERS
            if wanted and member.isfile() and (content := archive.extractfile(member)):
                files[name] = content.read()
    return files


def _chart(files: dict[str, bytes], prefix: str) -> Chart:
    if prefix.count("charts/") > MAX_NESTING:
        raise LeadlineError(f"the chart nests subcharts more than {MAX_NESTING} deep")
    own: dict[str, bytes] = {}
    nested: dict[str, dict[str, bytes]] = defaultdict(dict)
    for name, data in files.items():
        top, _, below = name.partition("/")
        subchart, _, inner = below.partition("/")
        if top != "charts":
            own[name] = data
        elif inner:
            nested[subchart][inner] = data
        elif subchart.endswith(".tgz"):
            nested[subchart] = _archive(data)
    return Chart(
        metadata=_map(own.get("Chart.yaml")) | _map(own.get("requirements.yaml")),
        defaults=_map(own.get("values.yaml")),
        files=own,
        crds=[
            Document(Ref.of(body), body, prefix + name)
            for name, data in sorted(own.items())
            if name.startswith("crds/") and name.lower().endswith((".yaml", ".yml", ".json"))
            for body in objects_in(data)
        ],
        subcharts=[_chart(inner, f"{prefix}charts/{name}/") for name, inner in nested.items()],
    )


def _map(text: bytes | None) -> Json:
    try:
        found = yaml.documents(text or b"")
    except yaml.YamlError:
        return {}
    return found[0] if found and isinstance(found[0], dict) else {}
