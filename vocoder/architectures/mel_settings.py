"""A model's sample rate and mel recipe, from what its config and its user say. The rest stays unknown."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from vocoder.architectures.settings import MAX_RATE, Settings
from vocoder.errors import VocoderError
from vocoder.inputs.mels import Mels
from vocoder.mel.recipe import MelRecipe

# Our name for each mel setting, and what other toolkits call it.
_SYNONYMS = {
    "sample_rate": ("sampling_rate", "audio_sample_rate"),
    "mel_sample_rate": (),  # where it is not the output's
    "n_fft": ("fft_size", "filter_length"),
    "hop": ("hop_size", "hop_length", "n_hop"),
    "window": ("win_size", "win_length", "n_win"),
    "bands": ("num_mels", "n_mels", "n_mel_channels", "model_in_dim"),
    "fmin": ("f_min", "mel_fmin"),
    "fmax": ("f_max", "mel_fmax"),
    "scale": ("mel_scale", "htk"),
    "norm": ("mel_norm",),
    "padding": ("center",),
    "epsilon": (),
    "log": ("log_base", "mel_base"),
    "floor": ("clip_val", "mel_floor"),
}
OUR_NAMES = {other: ours for ours, others in _SYNONYMS.items() for other in (ours, *others)}
_SPELLINGS: dict[str, dict[object, str]] = {
    "scale": {True: "htk", False: "slaney"},
    "norm": {"slaney": "area", None: "none"},
    "padding": {True: "center", False: "same"},
    "log": {None: "ln", "e": "ln", 10: "log10", "10": "log10"},
}
# Settings that a recipe has no field for, and the values at which they change nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "power": (1,),
    "window": ("hann", "hann_window"),
    "pad_mode": ("reflect",),
    "onesided": (True,),
    "dynamic_range_compression": (True,),
}
_OFF = (False, None, 0)
# A config also holds training settings, so only these names count as the mel's.
_ABOUT_THE_MEL = re.compile(r"mel|fft|window|emph|_db$|^spec_|compress|^log_(?!int|step)|^norm|signal_norm")
_ABOUT_TRAINING = re.compile(
    r"loss|lambda|disc|^cqtd|^mrd|_(dir|path|files?|folder)$|^normalize_(volume|before)$"
)
_SECTIONS = ("audio", "data", "mel", "preprocess", "preprocessing")


def mel_keys(settings: Settings) -> dict[str, Any]:
    """What a config says about its mel, at its top or in a section about audio."""
    groups = [group for name in _SECTIONS if isinstance(group := settings.values.get(name), Mapping)]
    found: dict[str, Any] = {}
    for key, value in (item for group in (settings.values, *groups) for item in group.items()):
        about = (
            key in OUR_NAMES
            or key in _NEUTRAL
            or (_ABOUT_THE_MEL.search(str(key)) and not _ABOUT_TRAINING.search(key))
        )
        if about and not isinstance(value, Mapping) and found.setdefault(key, value) != value:
            settings.refuse(f"it gives `{key}` as both {found[key]!r} and {value!r}. Correct the config")
    return found


def read_sample_rate(settings: Settings, *groups: Mapping[str, Any]) -> int | None:
    """From the user, or else from the top of the config and these groups of its settings."""
    if "sample_rate" in settings.given:
        return settings.user().integer("sample_rate", MAX_RATE)
    stated = [
        Settings(group, settings.source).integer(key, MAX_RATE)
        for group in (settings.values, *groups)
        for key in group
        if OUR_NAMES.get(key) == "sample_rate" and group[key] is not None
    ]
    if len(stated := list(dict.fromkeys(stated))) > 1:
        settings.refuse(f"it states the sample rates {stated}. Pass the right one with --set sample_rate=HZ")
    return stated[0] if stated else None


def read_mels(
    settings: Settings,
    stated: Mapping[str, Any],
    convention: Mapping[str, Any],
    sample_rate: int | None,
    hop: int,
    bands: int | None = None,
) -> Mels:
    """`convention` is what the model's own code fixes, if we know that code.

    `hop` and `bands` are the decoder's.
    """
    given = settings.user()
    known, obstacles = _in_our_words(stated, overruled=given.values)
    known = {**convention, **known, **{name: given.get(name) for name in _SYNONYMS if name in given}}
    known |= {name: _respelled(name, value) for name, value in known.items()}
    if bands is None:
        bands = Settings({"num_mels": known["bands"]} if "bands" in known else {}, settings.source).integer(
            "num_mels", 1024
        )
    if known.setdefault("bands", bands) != bands:
        settings.refuse(
            f"its mel has {known['bands']} bands, but its decoder takes {bands}. Correct the config"
        )
    mel_rate, mel_hop = known.pop("mel_sample_rate", sample_rate), known.setdefault("hop", hop)
    same_frame_rate = (
        mel_hop == hop if mel_rate == sample_rate else mel_rate * hop == (sample_rate or 0) * mel_hop
    )
    if not same_frame_rate:
        settings.refuse(
            f"its mel's hop is {mel_hop}, but its decoder makes {hop} samples of each frame. Correct the "
            "config, or if the audio has another rate than the mel, pass --set sample_rate=HZ --set "
            "mel_sample_rate=HZ"
        )
    known |= {"sample_rate": mel_rate, "epsilon": known.get("epsilon", 0.0)}
    if "window" in known and known["window"] is None:
        known["window"] = known.get("n_fft")
    if mel_rate and not known.get("fmax", True):
        known["fmax"] = convention.get("fmax") or mel_rate / 2

    if obstacles:
        cause = (
            f"its mel is made with {', '.join(obstacles)}, which vocoder cannot do. Use the model's own code"
        )
    elif missing := [field.name for field in fields(MelRecipe) if known.get(field.name) is None]:
        cause = f"it does not say how its mels are made. Give {', '.join(missing)}, each as --set KEY=VALUE"
    else:
        try:
            return Mels(sample_rate, hop, bands, MelRecipe(**known))
        except VocoderError as error:
            cause = f"{error} Correct the config, or use --set"
    return Mels(sample_rate, hop, bands, None, f"{settings.source}: {cause}.")


def _in_our_words(
    stated: Mapping[str, Any], overruled: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The recipe's fields, and the settings that no recipe can express."""
    known: dict[str, Any] = {}
    obstacles = []
    for key, value in stated.items():
        name = OUR_NAMES.get(key)
        if value in _NEUTRAL.get(key, _OFF if name is None else ()) or name in overruled:
            continue
        if name is None or known.setdefault(name, _respelled(name, value)) != _respelled(name, value):
            obstacles.append(f"`{key}: {value!r:.40}`")
    return known, obstacles


def _respelled(name: str, value: Any) -> Any:
    if name in _SPELLINGS:
        return next((ours for theirs, ours in _SPELLINGS[name].items() if theirs == value), value)
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value  # YAML reads 1e-5 as text
    return value
