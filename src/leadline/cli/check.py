"""`leadline check`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from leadline.cli.helm_command import HelmCommand, check_options, options_of
from leadline.cli.output import report_options, show, watching

if TYPE_CHECKING:
    from leadline.model.intent import Flag


@click.command(cls=HelmCommand, options_metavar="RELEASE CHART [HELM FLAGS] [OPTIONS]")
@click.option("--read-only", is_flag=True, help="Send no dry runs: you are not the deployer.")
@check_options
@report_options
def check(
    helm_flags: list[Flag],
    positionals: list[str],
    output: str,
    fail_on: str,
    no_color: bool,
    **options: Any,
) -> int:
    """Tell whether `helm upgrade` would succeed, and list every blocker.

    Takes the arguments and flags of `helm upgrade`, and changes nothing.

    Exit codes: 0 pass, 1 could not run, 2 blockers, 3 something decisive was not checked.
    """
    from leadline.flows import check as flow
    from leadline.helm.arguments import intent_of

    intent = intent_of(helm_flags, positionals)
    with watching() as progress:
        report = flow.check(intent, os.environ, options_of(**options), progress)
    return show(report, output, fail_on, no_color)
