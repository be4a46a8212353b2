"""YAML as plain data. Of SpeechBrain's tags, `!ref` gives a key's value, and `!new:` a `class_path`."""

import itertools
import re

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from vocoder.formats.reading import BadFile

MAX_VALUES = 100_000

_STANDARD = "tag:yaml.org,2002:"
_SCALAR_TAGS = {_STANDARD + name for name in ("null", "bool", "int", "float", "merge")}


def parse_yaml(text: str) -> object:
    """The document's content. Raises ValueError when it is not valid."""
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        return loader.construct_document(_plain(root)) if isinstance(root, MappingNode) else None
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def _plain(root: MappingNode) -> Node:
    """A copy with standard tags only, and with references and aliases written out so that they count."""
    references = {f"<{key.value}>": value for key, value in root.value if isinstance(key, ScalarNode)}
    count = itertools.count()

    def copy(node: Node) -> Node:
        if next(count) > MAX_VALUES:
            raise ValueError(f"it expands to more than {MAX_VALUES:,} values")
        if node.tag.startswith("!include"):
            raise BadFile(
                f"it includes another file ({node.tag:.100}), which is not read. Copy those settings into it."
            )
        if isinstance(node, MappingNode):
            items = [(copy(key), copy(value)) for key, value in node.value]
            if node.tag.startswith("!new:"):
                items.append((_text("class_path"), _text(node.tag.removeprefix("!new:"))))
            return MappingNode(_STANDARD + "map", items)
        if isinstance(node, SequenceNode):
            return SequenceNode(_STANDARD + "seq", [copy(item) for item in node.value])
        if node.tag == "!ref" and node.value in references:
            return copy(references[node.value])
        if node.tag == "!ref" and re.fullmatch(r"<\w+>", node.value):
            raise ValueError(f"!ref {node.value} names no key")
        is_short = len(node.value) <= 100  # no real number is longer, and parsing one is quadratic
        return ScalarNode(
            node.tag if node.tag in _SCALAR_TAGS and is_short else _STANDARD + "str", node.value
        )

    return copy(root)


def _text(value: str) -> Node:
    return ScalarNode(_STANDARD + "str", value)
