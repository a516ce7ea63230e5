import matplotlib.cbook
import matplotlib.image
import numpy as np
import pytest

from tests.support.discovery_streams import BRIDGE_TERMS, PostStreamBuilder
from tocsin.discovery import resnet_method
from tocsin.discovery.method_registry import find_stories
from tocsin.errors import TocsinError
from tocsin.timestamps import SECONDS_PER_HOUR

_MILITARY_UNIFORM = 652  # among ImageNet's classes


def test_the_network_classifies_a_photograph():
    with matplotlib.cbook.get_sample_data("grace_hopper.jpg") as file:
        image = matplotlib.image.imread(file)[::2, ::2].astype(np.float32) / 255
    arrays = resnet_method.load_pretrained_weights()
    scores = resnet_method.embed_images(image[None]) @ arrays["fc.weight"].T + arrays["fc.bias"]
    assert _MILITARY_UNIFORM in np.argsort(-scores[0])[:3]


def test_ice_finds_an_event_with_the_network():
    stream = PostStreamBuilder()
    stream.add_posts(stream.make_story_texts(BRIDGE_TERMS), 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR)
    [result] = find_stories(stream.to_corpus(), "ice-resnet")
    assert set(result.story.keywords[:6]) == set(BRIDGE_TERMS)


def test_a_failed_download_suggests_the_offline_method(monkeypatch):
    def fail_download(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(resnet_method, "hf_hub_download", fail_download)
    with pytest.raises(TocsinError, match="use --method ice"):
        resnet_method.load_pretrained_weights.__wrapped__()
