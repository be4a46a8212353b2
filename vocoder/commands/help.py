"""Help in the user's terms. Typer's own shows Python types and the range of every number."""

import re
from typing import Any

from typer.core import TyperArgument, TyperCommand

_BOUNDS = r"[\d.<=>]*x[\d.<=>]+"
# After a default, or alone in brackets, which older versions of Typer open with a backslash.
_RANGE = re.compile(rf"; {_BOUNDS}(?=]$)|  \\?\[{_BOUNDS}]$")


class PlainCommand(TyperCommand):
    """A number that is out of range gets the range in its error."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_usage, self._arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        if self._arguments:
            with formatter.section("Arguments"):
                formatter.write_dl([(_usage(each), each.help or "") for each in self._arguments])
        options = [each for each in self.get_params(ctx) if each not in self._arguments]
        records = filter(None, (option.get_help_record(ctx) for option in options))
        with formatter.section("Options"):
            formatter.write_dl([(flags, _RANGE.sub("", text)) for flags, text in records])

    @property
    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]


def _usage(argument: TyperArgument) -> str:
    name = f"{argument.metavar}{'' if argument.nargs == 1 else '...'}"
    return name if argument.required else f"[{name}]"
