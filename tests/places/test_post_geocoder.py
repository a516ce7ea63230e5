import pyarrow as pa
import pytest

from tocsin.places.post_geocoder import geocode_posts

POST = {
    "lat": -33.45,
    "lon": -70.67,
    "place": "Lyon, France",
    "text": "Earthquake in Naples, Italy",
    "author_location": "Oslo",
}
SCHEMA = pa.schema({name: "double" if name in ("lat", "lon") else "string" for name in POST})


def geocode_post(**overrides):
    [row] = geocode_posts(pa.Table.from_pylist([POST | overrides], SCHEMA)).to_pylist()
    return row["placed_by"], row["place_name"], row["place_lat"] and round(row["place_lat"])


def test_first_available_location_source_is_used():
    assert geocode_post() == ("coordinates", None, -33)
    assert geocode_post(lat=None) == ("place", "Lyon", 46)
    assert geocode_post(lat=None, place=None) == ("text", "Naples", 41)
    assert geocode_post(lat=None, place="", text="wow") == ("author_location", "Oslo", 60)
    assert geocode_post(lat=None, place=None, text="wow", author_location="the moon") == (None,) * 3


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (91, 10), (10, -181), (float("nan"), 10)])
def test_invalid_coordinates_are_ignored(lat, lon):
    assert geocode_post(lat=lat, lon=lon)[0] == "place"


def test_only_posts_with_a_topic_are_geocoded():
    posts = pa.table({"text": ["Fire in Lisbon"] * 2, "topic": [None, "wildfire"]})
    assert geocode_posts(posts)["place_name"].to_pylist() == [None, "Lisbon"]
    assert geocode_posts(geocode_posts(posts)) == geocode_posts(posts)
