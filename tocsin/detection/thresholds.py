"""The detectors' thresholds, stored with each model version in `thresholds.json`."""

from typing import Annotated

import msgspec
from msgspec import Meta

from tocsin.config.settings import PositiveFloat, Sensitivity
from tocsin.errors import TocsinError
from tocsin.model_bundle import ModelBundle

THRESHOLDS_FILE_NAME = "thresholds.json"


class SensitivityPreset(msgspec.Struct, frozen=True, kw_only=True):
    """The thresholds of the sequential test and of the interval vote at one sensitivity."""

    log_ratio: PositiveFloat  # the log-likelihood ratio that raises an alert
    authors: Annotated[int, Meta(ge=2)]  # the minimum author count of an alert
    tau: PositiveFloat  # an interval whose error has a lower density is a candidate


class TopicWindows(msgspec.Struct, frozen=True, kw_only=True):
    """The time scales on which a topic's events rise and decay."""

    rise_seconds: PositiveFloat  # the longest lookback of the test
    linger_seconds: PositiveFloat  # an event closes after this long at the baseline rate
    caution: Annotated[float, Meta(ge=0)] = 0  # added to `log_ratio` where latency matters less


class DetectorThresholds(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `thresholds.json`. Raises ValueError if a sensitivity has no preset."""

    presets: dict[Sensitivity, SensitivityPreset]
    # Minimum forecasts, in posts per minute, which make an all-zero history safe. False positives
    # cluster in time, so the short-term floor is higher than the long-term one.
    floor: PositiveFloat = 0.02
    slow_floor: PositiveFloat = 0.003
    dispersion: PositiveFloat = 8  # the gamma shape of the true rate around a forecast
    stray_share: PositiveFloat = 5e-4  # the filter's assumed false-positive rate on a new source
    error_mean: float = 0.3  # of the Gaussian of the forecast's scaled absolute errors
    error_deviation: PositiveFloat = 0.5
    pace: TopicWindows = TopicWindows(rise_seconds=3 * 3600, linger_seconds=12 * 3600, caution=3)
    paces: dict[str, TopicWindows] = msgspec.field(
        default_factory=lambda: {"earthquake": TopicWindows(rise_seconds=180, linger_seconds=1800)}
    )

    def __post_init__(self) -> None:
        if len(self.presets) != 3:
            raise ValueError(f"presets has {list(self.presets)}, but needs low, normal and high")

    def to_bytes(self) -> bytes:
        """Return the content of `thresholds.json`."""
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def load_thresholds(model: ModelBundle) -> DetectorThresholds:
    """Return the thresholds of `model`. Raises TocsinError if the file is invalid."""
    path = model.directory / THRESHOLDS_FILE_NAME
    try:
        return msgspec.json.decode(path.read_bytes(), type=DetectorThresholds)
    except msgspec.DecodeError as error:
        raise TocsinError(f"{path}: {error}.") from error
