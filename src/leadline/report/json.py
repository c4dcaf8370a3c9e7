"""The report as JSON, or as the same data in YAML."""

import msgspec

from leadline.model.report import Report


def as_json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report), indent=2).decode() + "\n"


def as_yaml(report: Report) -> str:
    return msgspec.yaml.encode(msgspec.json.decode(as_json(report))).decode()
