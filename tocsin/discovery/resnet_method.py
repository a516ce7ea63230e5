"""ICE with features from ResNet-18 (He et al. 2016): timm's ImageNet weights, served in NumPy."""

from functools import cache

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from tocsin.discovery import image_cooccurrence_method
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.image_cooccurrence_method import FeatureMatrix, compute_gramian_fields
from tocsin.discovery.story import StoryWithRows
from tocsin.errors import TocsinError

_REPOSITORY, _REVISION = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_IMAGE_SIZE, _BATCH_SIZE = 64, 64
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def discover_stories(corpus: Corpus) -> list[StoryWithRows]:
    """Return the stories that ICE finds in `corpus` with the network's features."""
    return image_cooccurrence_method.discover_stories(corpus, compute_resnet_features)


def compute_resnet_features(series: FeatureMatrix) -> FeatureMatrix:
    """Return the 512 mean-centered features of the grayscale image of each of `series`."""
    batches = []
    for start in range(0, len(series), _BATCH_SIZE):
        fields = compute_gramian_fields(series[start : start + _BATCH_SIZE], _IMAGE_SIZE)
        batches.append(embed_images(np.divide(fields[..., None] + 1, 2, dtype=np.float32)))
    features = np.concatenate(batches)
    return np.asarray(features - features.mean(axis=0))


def embed_images(images: FeatureMatrix) -> FeatureMatrix:
    """Return the pooled last layer for `images` of (row, column, channel), scaled to [0, 1]."""
    maps = np.maximum(_apply_convolution((images - _MEAN) / _DEVIATION, "conv1", "bn1", 2), 0)
    windows = _get_sliding_windows(maps, 3, 2)
    maps = np.maximum.reduce([windows[..., row, column] for row, column in np.ndindex(3, 3)])
    for stage, block in np.ndindex(4, 2):
        name = f"layer{stage + 1}.{block}"
        stride = 2 if stage and not block else 1
        hidden = np.maximum(_apply_convolution(maps, f"{name}.conv1", f"{name}.bn1", stride), 0)
        if stride > 1:
            maps = _apply_convolution(maps, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        maps = np.maximum(maps + _apply_convolution(hidden, f"{name}.conv2", f"{name}.bn2", 1), 0)
    return np.asarray(maps.mean(axis=(1, 2)))


@cache
def load_pretrained_weights() -> dict[str, FeatureMatrix]:
    """Return the weights, downloading 47 MB on first use. Raises TocsinError if that fails."""
    try:
        return load_file(hf_hub_download(_REPOSITORY, "model.safetensors", revision=_REVISION))
    except OSError as error:
        cause = f"{_REPOSITORY}: the download failed ({type(error).__name__})"
        raise TocsinError(f"{cause}. Check the network, or use --method ice offline.") from error


@cache
def _fold_batch_norm(layer: str, norm: str) -> tuple[FeatureMatrix, FeatureMatrix]:
    """Return the kernel, as (row, column, in, out), and the bias of `layer` followed by `norm`."""
    arrays = load_pretrained_weights()
    deviation: FeatureMatrix = np.sqrt(arrays[f"{norm}.running_var"] + 1e-5, dtype=np.float32)
    scale = arrays[f"{norm}.weight"] / deviation
    kernel = np.ascontiguousarray(arrays[f"{layer}.weight"].transpose(2, 3, 1, 0) * scale)
    return kernel, arrays[f"{norm}.bias"] - arrays[f"{norm}.running_mean"] * scale


def _apply_convolution(maps: FeatureMatrix, layer: str, norm: str, stride: int) -> FeatureMatrix:
    kernel, bias = _fold_batch_norm(layer, norm)
    windows = _get_sliding_windows(maps, len(kernel), stride).transpose(0, 1, 2, 4, 5, 3)
    return np.asarray(np.tensordot(windows, kernel, 3) + bias)


def _get_sliding_windows(maps: FeatureMatrix, size: int, stride: int) -> FeatureMatrix:
    padded = np.pad(maps, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    return sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]
