"""The command line. Each command is a module with one function, `command`, which may be async."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword

import click

# Help lists them in this order, and imports none.
COMMANDS = {
    "demo": "Watch an agent overflow, fold, get killed and finish. Needs no key.",
    "chat": "Chat with a model, in a session that survives restarts.",
    "serve": "Protect any agent: give it this gateway as its base URL.",
    "sessions": "List, search and add up the sessions in a database.",
    "show": "Show a session's timeline, or its view.",
    "request": "Print a request exactly as the provider received it.",
    "analyze": "Say what overflowed, why, and which setting would have saved it.",
    "whatif": "Replay a recorded session under another policy, and compare.",
    "verify": "Check a database for damage, changing nothing. Exits 1 if there is any.",
    "rebuild": "Make the snapshots and the catalogue again, from the events alone.",
    "export": "Write sessions as JSON Lines, losing nothing.",
    "import": "Add the sessions of an export or a transcript. It overwrites nothing, and can be repeated.",
    "delete": "Erase sessions for good, from every file of the database.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends by raising `SystemExit`."""
    if arguments is None:  # the process ends with the command, so its last search for garbage is in vain
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)
    _Commands(
        commands=[click.Command(name, short_help=summary) for name, summary in COMMANDS.items()],
        help="Durable sessions for LLM agents. Start with `foldlog demo`.",
        context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    ).main(arguments, prog_name="foldlog")


class _Commands(click.Group):
    """Imports a command only when it is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, _imported(name) if name else None, rest


def _imported(name: str) -> click.Command:
    from foldlog.cli.failures import reporting_failures

    module = import_module(f"foldlog.cli.{name}_" if iskeyword(name) else f"foldlog.cli.{name}")
    return click.command(name, help=COMMANDS[name])(reporting_failures(module.command))
