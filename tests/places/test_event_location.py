import numpy as np
import pyarrow as pa
import pytest

from tocsin.places.event_location import LocationVotes
from tocsin.places.post_geocoder import encode_location_candidates


def estimate_from_columns(authors=None, **columns):
    posts = pa.table(columns)
    votes = LocationVotes()
    for index, vote in enumerate(encode_location_candidates(posts, np.ones(len(posts), bool))):
        votes.add_vote(authors[index] if authors else index, vote)
    return votes.estimate_location()


def estimate_from_towns(*towns, **options):
    return estimate_from_columns(text=[f"Earthquake in {town}" for town in towns], **options)


def test_single_author_gives_no_estimate():
    assert estimate_from_towns("Lyon") is None
    assert estimate_from_towns("Lyon", "Lyon", "Lyon", authors=[7, 7, 7]) is None


def test_disagreeing_posts_give_no_estimate():
    assert estimate_from_towns("Lyon", "Tokyo", "Lima", "Nairobi", "Sydney") is None


def test_outlier_lowers_confidence_without_moving_estimate():
    unanimous, with_outlier = (
        estimate_from_towns(*["Lyon"] * 4),
        estimate_from_towns(*["Lyon"] * 4, "Tokyo"),
    )
    assert unanimous.location == with_outlier.location
    assert unanimous.location.label == "Lyon, FR"
    assert unanimous.confidence > with_outlier.confidence > 0.5


def test_other_votes_disambiguate_name():
    assert estimate_from_towns("Valencia", "Valencia", "Caracas").location.label.endswith(", VE")
    assert estimate_from_towns("Valencia", "Valencia", "Alicante").location.label.endswith(", ES")


def test_radius_covers_the_named_towns():
    assert estimate_from_towns("Lyon", "Lyon").location.radius_km < 20
    assert (
        100
        < estimate_from_towns("Lyon", "Marseille", "Montpellier", "Grenoble").location.radius_km
        < 300
    )


def test_coordinates_are_labeled_with_nearby_town_if_any():
    assert (
        estimate_from_columns(lat=[59.91, 59.92], lon=[10.75, 10.74]).location.label == "Oslo, NO"
    )
    assert (
        estimate_from_columns(lat=[-50.0, -50.0], lon=[-120.0, -120.0]).location.label
        == "-50.0, -120.0"
    )


def test_mean_location_wraps_at_antimeridian():
    location = estimate_from_columns(lat=[-16.8] * 2, lon=[179.9, -179.9]).location
    assert abs(location.lon) == pytest.approx(180, abs=0.1)
