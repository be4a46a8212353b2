"""What every model family provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.graph.node import Graph, Node
from vocoder.inputs.kind import InputKind
from vocoder.inputs.mels import Mels
from vocoder.mel.recipe import MelRecipe


class Architecture(ABC):
    family: str
    takes: InputKind
    audio_channels = 1
    unused: str | None = None  # matches the start of the names of tensors that decoding does not need

    @abstractmethod
    def forward(self, x: Node, weights: Weights) -> Node:
        """From `takes.node()` to [samples, audio channels]."""

    @abstractmethod
    def summary(self) -> dict[str, object]:
        """The settings that tell this model from others of its family."""

    def check_recipe(self, stored: Callable[[str], dict[str, Floats]]) -> None:  # noqa: B027
        """Makes the recipe unknown if the checkpoint contradicts it.

        `stored` reads the tensors with a prefix.
        """

    @property
    def recipe(self) -> MelRecipe:
        """How to make the model's input from audio, which is possible only for a mel."""
        if not isinstance(self.takes, Mels):
            raise VocoderError(
                f"{self.family} takes a codec's tokens, not a mel, and vocoder has no encoders to make them "
                f"from audio. Encode the audio with {self.family}'s own package, and decode its tokens here."
            )
        return self.takes.recipe

    def graph(self, output: Node, weights: Weights) -> Graph:
        return Graph(output)

    def build(self, weights: Weights) -> Graph:
        """The graph of primitive ops. Every tensor in `weights` must have a place in it."""
        graph = self.graph(self.forward(self.takes.node(), weights), weights)
        weights.check_all_used()
        return graph
