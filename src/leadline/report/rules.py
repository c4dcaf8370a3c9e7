"""The rules' pages."""

import msgspec
from click import style

from leadline.explain.pages import Page


def as_list(rules: list[Page]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "".join(f"{rule.name:{width}}  {rule.page.splitlines()[0]}\n" for rule in rules)


def as_pages(rules: list[Page]) -> str:
    return "\n".join(
        f"{style(rule.name, bold=True)} (family: {rule.family})\n\n{rule.page}\n" for rule in rules
    )


def as_json(rules: list[Page]) -> str:
    pages = [{"rule": rule.name, "family": rule.family, "page": rule.page} for rule in rules]
    return msgspec.json.format(msgspec.json.encode({"schema": 1, "rules": pages})).decode() + "\n"
