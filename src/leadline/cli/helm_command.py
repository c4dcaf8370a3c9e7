"""A command that takes Helm's flags beside its own."""

import click


class HelmCommand(click.Command):
    """Splits the words as Helm would, and gives click only its own options.

    Left alone, click would read `-fprod.yaml` as `-fpr -o d.yaml`. The callback gets Helm's flags
    and the positional arguments as `helm_flags` and `positionals`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args in (["-h"], ["--help"]):
            return super().parse_args(ctx, args)
        from leadline.helm.arguments import split

        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        own = {name[2:]: option for option in options for name in option.opts if name[:2] == "--"}
        flags, positionals = split(
            args, [name for name, option in own.items() if not option.is_flag]
        )
        rest = super().parse_args(ctx, [str(flag) for flag in flags if flag.name in own])
        ctx.params["helm_flags"] = [flag for flag in flags if flag.name not in own]
        ctx.params["positionals"] = positionals
        return rest
