from tests.support.commands import make_earthquake_phases


def set_place(place, records):
    return [
        record
        | {"id": f"{place}-{record['id']}", "author": f"{place}-{record['author']}", "place": place}
        for record in records
    ]


def test_posts_and_events_are_geocoded_and_simultaneous_events_stay_separate(home):
    before, onset, _ = make_earthquake_phases()
    [first] = home.add_and_detect(before + set_place("Tokyo", onset))
    home.add_and_detect(set_place("Lima", onset))
    events = home.warehouse.events()
    assert sorted(event.place for event in events) == ["Lima, PE", "Tokyo, JP"]
    assert {event.place: event.id for event in events}["Tokyo, JP"] == first.id
    tagged = [post for post in home.warehouse.read("posts").to_pylist() if post["place"]]
    assert all(post["place_name"] == (post["topic"] and post["place"]) for post in tagged)
