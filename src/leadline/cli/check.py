"""`leadline check`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from leadline.cli.helm_command import HelmCommand
from leadline.cli.output import report_options, show, watching

if TYPE_CHECKING:
    from leadline.model.intent import Flag


@click.command(cls=HelmCommand, options_metavar="RELEASE CHART [HELM FLAGS] [OPTIONS]")
@click.option("--diff", is_flag=True, help="Show each field that would change.")
@click.option("--read-only", is_flag=True, help="Send no dry runs: you are not the deployer.")
@click.option("--helm-version", metavar="VERSION", help="Fetch and use this Helm, such as 4.")
@click.option("--show-secrets", is_flag=True, help="Do not mask Secret data and values.")
@report_options
def check(
    helm_flags: list[Flag],
    positionals: list[str],
    diff: bool,
    read_only: bool,
    helm_version: str | None,
    show_secrets: bool,
    output: str,
    fail_on: str,
    no_color: bool,
) -> int:
    """Tell whether `helm upgrade` would succeed, and list every blocker.

    Takes the arguments and flags of `helm upgrade`, and changes nothing.

    Exit codes: 0 pass, 1 could not run, 2 blockers, 3 something decisive was not checked.
    """
    from leadline.flows import check as flow
    from leadline.flows.publish import Disclosure
    from leadline.helm.arguments import intent_of

    intent = intent_of(helm_flags, positionals)
    with watching() as progress:
        report = flow.check(
            intent,
            os.environ,
            helm_version=helm_version,
            read_only=read_only,
            disclosure=Disclosure(diff, show_secrets),
            progress=progress,
        )
    return show(report, output, fail_on, no_color)
