"""Estimates an earthquake's shaking intensity at a distance.

The intensity is that of Allen, Wald and Worden (2012), "Intensity attenuation for active crustal
regions", in its form for hypocentral distance.
"""

from math import exp, hypot, log

MIN_FELT_INTENSITY = 2  # on the Modified Mercalli scale: felt by a few people, at rest
# Smaller earthquakes are seldom felt, and a seismic network records dozens a day.
MIN_FELT_MAGNITUDE = 2.5
# The relation was fitted within 300 km. Without a cap, magnitude 8 would be felt worldwide.
MAX_FELT_DISTANCE_KM = 1500
DEFAULT_DEPTH_KM = 10  # what networks assign when the depth is unconstrained
MAX_WAVE_SPEED_KM_S, MIN_WAVE_SPEED_KM_S = 8.5, 2.5  # P waves in the mantle, and surface waves


def estimate_intensity(magnitude: float, hypocentral_km: float) -> float:
    """Return the median Modified Mercalli intensity for `magnitude` at `hypocentral_km`."""
    near_source_km = -0.209 + 2.042 * exp(magnitude - 5)
    spreading = -1.402 * log(max(hypot(hypocentral_km, near_source_km), 1))
    return 2.085 + 1.428 * magnitude + spreading + 0.078 * log(max(hypocentral_km / 50, 1))


def could_be_felt(magnitude: float, hypocentral_km: float) -> bool:
    """Return whether `magnitude` is felt at `hypocentral_km`, at one sigma above the median."""
    sigma = 0.82 + 0.37 / (1 + (hypocentral_km / 22.9) ** 2)
    in_range = magnitude >= MIN_FELT_MAGNITUDE and hypocentral_km <= MAX_FELT_DISTANCE_KM
    return in_range and estimate_intensity(magnitude, hypocentral_km) + sigma >= MIN_FELT_INTENSITY
