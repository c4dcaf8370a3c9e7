"""`leadline demo`."""

from contextlib import closing

import click

from leadline.cli.output import watching


@click.command()
@click.argument("incidents", metavar="[INCIDENT]...", nargs=-1)
@click.option("--helm-version", metavar="VERSION", default="3", help="The Helm to fetch and use.")
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="The format."
)
def demo(incidents: tuple[str, ...], helm_version: str, output: str) -> None:
    """Play failing upgrades on a throwaway control plane: rancher, blockers, kubefed, sylva.

    The first run downloads Helm, etcd and Kubernetes. Your own clusters are not touched.
    """
    from leadline.flows import demo as flow
    from leadline.report.demo import as_report, scene_text
    from leadline.report.json import as_json

    played = []
    with watching() as progress, closing(flow.demo(incidents, helm_version, progress)) as scenes:
        for scene in scenes:
            progress("")
            played.append(scene)
            click.echo(scene_text(scene), err=output == "json")
    if output == "json":
        click.echo(as_json(as_report(played)), nl=False)
