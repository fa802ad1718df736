"""The layout of --help: commands first, then options under headings."""

from typing import Any

import click

OWN = "Options"
ROLLOUT = "Rollout"
FLEET = "Finding the fleet"
ADMIN = "Admin API credentials and TLS"
GENERAL = "General"


class Option(click.Option):
    def __init__(self, *arguments: Any, section: str = OWN, **more: Any) -> None:
        super().__init__(*arguments, **more)
        self.section = section

    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        return {}  # Click would add ranges such as `[1<=x<=65535]`.


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title in (OWN, ROLLOUT, FLEET, ADMIN, GENERAL):
            options = (p for p in self.get_params(ctx) if getattr(p, "section", GENERAL) == title)
            if rows := [row for option in options if (row := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Group(Command, click.Group):
    command_class = Command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(name, self.commands[name].get_short_help_str(200)) for name in self.commands]
        with formatter.section("Commands"):
            formatter.write_dl(rows)
        super().format_options(ctx, formatter)
