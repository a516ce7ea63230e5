"""The discovery methods by name. Each is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal, get_args

from tocsin.errors import UsageError

if TYPE_CHECKING:
    from tocsin.discovery.corpus import Corpus
    from tocsin.discovery.story import StoryWithRows

DiscoveryMethodName = Literal["ice", "ice-resnet", "compression"]
DISCOVERY_METHODS, DEFAULT_METHOD = get_args(DiscoveryMethodName), "ice"
_MODULES = {
    "ice": "image_cooccurrence_method",
    "ice-resnet": "resnet_method",
    "compression": "compression_method",
}


def find_stories(corpus: Corpus, method: str = DEFAULT_METHOD) -> list[StoryWithRows]:
    """Return the stories in `corpus`, best first. Raises UsageError if `method` is unknown."""
    if method not in DISCOVERY_METHODS:
        raise UsageError(f'no method "{method}". Use one of {", ".join(DISCOVERY_METHODS)}.')
    return list(import_module(f"tocsin.discovery.{_MODULES[method]}").discover_stories(corpus))
