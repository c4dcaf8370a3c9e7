"""`leadline rules`."""

import click


@click.command()
@click.argument("rule", required=False)
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="The format."
)
def rules(rule: str | None, output: str) -> None:
    """List the rules, or print the page of one rule or of a family's rules."""
    from leadline.flows.rules import pages
    from leadline.report.rules import as_json, as_list, as_pages

    render = as_json if output == "json" else as_pages if rule else as_list
    click.echo(render(pages(rule)), nl=False)
