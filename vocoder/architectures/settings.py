"""Typed, bounded access to a model's config."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeVar

from vocoder.errors import VocoderError

Choice = TypeVar("Choice")

# Limits well above every published model.
MAX_CHANNELS = 16_384
MAX_TAPS = 127
MAX_ITEMS = 16
MAX_HOP = 4096
MAX_RATE = 768_000
MAX_CODEBOOKS = 64
MAX_LAYERS = 64
MAX_DILATION = 256
_ITEMS = range(1, MAX_ITEMS + 1)
REQUIRED: Any = object()


@dataclass(frozen=True)
class Settings:
    values: Mapping[str, Any]
    source: str  # what messages call the config
    given: Mapping[str, Any] = field(default_factory=dict)  # the user's mel settings, under our names
    path: str = ""  # of this section, such as "head.init_args."
    read: set[str] = field(default_factory=set)  # every key that was asked for, so that none is set in vain

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        self.read.add(self.path + key)
        if key not in self.values and default is REQUIRED:
            self.refuse(
                f"it has no setting `{key}`. Use the config that the checkpoint was trained with, "
                f"or pass --set {self.path}{key}=VALUE"
            )
        return self.values.get(key, default)

    def section(self, key: str, default: Any = REQUIRED) -> "Settings":
        values = self.get(key, default)
        if not isinstance(values, Mapping):
            self._wrong(key, "a group of settings")
        return replace(self, values=values, path=f"{self.path}{key}.")

    def user(self) -> "Settings":
        return replace(self, values=self.given, path="")

    def everything(self) -> Mapping[str, Any]:
        self.read.update(f"{self.path}{key}" for key in self.values)
        return self.values

    def require_class(self, key: str, *known: str) -> None:
        """A class of another package may have the same tensors, and compute something else with them."""
        if (named := self.get(key, known[0])) not in known:
            self.refuse(
                f"`{self.path}{key}` is {named}, but only {' or '.join(known)} is supported. If its code "
                f"really is the same, pass --set {self.path}{key}={known[0]}"
            )

    def allow_only(self, *keys: str) -> None:
        """For the arguments of a layer, where any other would change the waveform."""
        if others := [key for key in self.values if key not in keys]:
            self.refuse(f"`{self.path}{others[0]}` is a fork's setting, which is not supported")

    def choice(self, key: str, choices: Sequence[Choice], default: Any = REQUIRED) -> Choice:
        value = self.get(key, default)
        if value not in choices:
            self._wrong(key, "one of " + ", ".join(map(repr, choices)))
        return choices[choices.index(value)]

    def choices(self, key: str, choices: Sequence[Choice], default: Any = REQUIRED) -> list[Choice]:
        values = self._items(key, self.get(key, default))
        if not all(value in choices for value in values):
            self._wrong(key, "made of " + ", ".join(map(repr, choices)))
        return values

    def flag(self, key: str, default: Any = REQUIRED) -> bool:
        return self.choice(key, (False, True), default)

    def number(self, key: str, default: Any = REQUIRED) -> float:
        value = self.get(key, default)
        if not isinstance(value, (int, float)) or not abs(value) < 1e9:
            self._wrong(key, "a number")
        return float(value)

    def integer(self, key: str, most: int, default: Any = REQUIRED, least: int = 1) -> int:
        value = self.get(key, default)
        if type(value) is not int or not least <= value <= most:
            self._wrong(key, f"a whole number from {least} to {most}")
        return value

    def optional_integer(self, key: str, most: int, default: int | None) -> int | None:
        return None if self.get(key, default) is None else self.integer(key, most, default)

    def integers(
        self, key: str, most: int, default: Any = REQUIRED, items: range = _ITEMS
    ) -> tuple[int, ...]:
        return self._integers(key, self.get(key, default), most, items)

    def integer_lists(self, key: str, most: int) -> tuple[tuple[int, ...], ...]:
        return tuple(self._integers(key, item, most) for item in self._items(key, self.get(key)))

    def refuse(self, cause_and_fix: str) -> NoReturn:
        raise VocoderError(f"{self.source}: {cause_and_fix}.")

    def _integers(self, key: str, value: Any, most: int, items: range = _ITEMS) -> tuple[int, ...]:
        if not all(type(item) is int and 1 <= item <= most for item in self._items(key, value, items)):
            self._wrong(key, f"made of whole numbers from 1 to {most}")
        return tuple(value)

    def _items(self, key: str, value: Any, items: range = _ITEMS) -> list[Any]:
        if not isinstance(value, list) or len(value) not in items:
            self._wrong(key, f"made of lists of {items[0]} to {items[-1]} items")
        return value

    def _wrong(self, key: str, expected: str) -> NoReturn:
        self.refuse(f"`{key}` is {self.values.get(key)!r:.80}, but must be {expected}. Correct the config")


def checked_hop(settings: Settings, channels: int, rates: Sequence[int]) -> int:
    """The samples per frame of upsampling stages that each halve the channels."""
    if channels >> len(rates) == 0:
        settings.refuse("its last stage has no channels left. Correct the config")
    if (hop := math.prod(rates)) > MAX_HOP:
        settings.refuse(f"its upsampling rates multiply to more than {MAX_HOP}. Correct the config")
    return hop
