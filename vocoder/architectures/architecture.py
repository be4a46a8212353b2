"""What every model family provides."""

from abc import ABC, abstractmethod

from vocoder.architectures.weights import Weights
from vocoder.graph.node import Graph, Node, graph_input
from vocoder.mel.recipe import MelRecipe


class Architecture(ABC):
    family: str
    recipe: MelRecipe

    @abstractmethod
    def forward(self, mel: Node, weights: Weights) -> Node:
        """[frames, bands] to [samples, 1]."""

    @abstractmethod
    def summary(self) -> dict[str, object]:
        """The settings that tell this model from others of its family."""

    def build(self, weights: Weights) -> Graph:
        """The graph of primitive ops. Every tensor in `weights` must have a place in it."""
        graph = Graph(self.forward(graph_input(self.recipe.bands), weights))
        weights.check_all_used()
        return graph
