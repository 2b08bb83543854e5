"""The program, and how it puts errors and warnings to someone at a shell."""

import io
import re
import sys
import warnings
from typing import Annotated, Any

import typer

import modelkit as mk

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def program(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Statistical models from a formula, with reports ready for a reviewer."""
    if version:
        print(f"modelkit {mk.__version__}")
        raise typer.Exit


def in_shell_terms(message: str) -> str:
    """A message with Python's `event="yes"` written as `--event "yes"`. Quoted formulas stay as they are."""
    commands: Any = typer.main.get_command(app)
    flags = {p.name: p for command in commands.commands.values() for p in command.params if p.opts[0].startswith("--")}

    def as_flag(match: re.Match[str]) -> str:
        if match["name"] not in flags:
            return match[0]
        flag, value = flags[match["name"]].opts[0], match["value"] or ""
        if value == "False" and (negated := flags[match["name"]].secondary_opts):
            return negated[0]
        if value[:1] in ("[", "{"):
            items = [
                re.sub(r"""^["']|["']$""", "", item) for item in re.findall(r""""[^"]*"|'[^']*'|[^\s,:[\]{}]+""", value)
            ]
            items = items if value[0] == "[" else [f"{a}={b}" for a, b in zip(items[::2], items[1::2], strict=False)]
            return " ".join(f'{flag} "{item}"' for item in items) or flag
        return flag if value in ("", "True") else f"{flag} {value}"

    option = r"""(?<![\w(])(?P<name>\w+)=(?!=)(?P<value>"[^"]*"|'[^']*'|\[.*?\]|\{.*?\}|-?\w+(?:\.\d+)?)?"""
    lines = message.split("\n")
    return "\n".join(line if line.startswith("    ") else re.sub(option, as_flag, line) for line in lines)


def tell(label: str, message: object) -> None:
    print(f"{label}: {in_shell_terms(str(message))}", file=sys.stderr)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output would otherwise take a legacy code page, which lacks most scripts.
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell("Warning", message)
        try:
            app()
        except mk.ModelkitError as error:
            tell("Error", error)
            sys.exit(1)
