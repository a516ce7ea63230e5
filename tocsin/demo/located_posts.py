"""Extra demo posts that give the map content: located posts, a flood and reposts.

The towns exist. The posts, the accounts and the disasters do not.
"""

from collections.abc import Iterator
from random import Random

from tocsin.demo.synthetic_posts import ONSET_SECONDS, PostGroup
from tocsin.timestamps import SECONDS_PER_MINUTE

_FLOOD_SECONDS = 100 * SECONDS_PER_MINUTE
_COAST = ("San Diego, CA",) * 4 + ("Chula Vista, CA", "Oceanside, CA", "El Cajon, CA", "Escondido")
_BORDER = ("Tijuana", "Tijuana", "Tijuana", "Ensenada", "Tecate")
_VALLEY = ("Sacramento, CA",) * 3 + ("Elk Grove, CA", "Davis, CA", "Folsom, CA")
_FAR_CITIES = ("Chicago", "Seattle", "Denver", "Toronto", "Houston", "Phoenix, AZ", "Los Angeles")

_FELT = (
    "{strong|big|long} earthquake here, {the windows are rattling|books fell off the shelf}",
    "earthquake! {the lamps are swinging|my dog is hiding|everyone ran outside}",
    "{just felt|woke up to} an earthquake, {still shaking|the bed was moving|that was scary}",
)
_FELT_SPANISH = (
    "{está temblando|tembló} {fuerte|muy fuerte|horrible}, {se mueve todo|salimos a la calle}",
    "{sentí|acabo de sentir} el {sismo|temblor}, {qué susto|se movió la cama}",
)
_PLACE = "{on|near|around|by} {Elm|Pine|Harbor|Mission|Grand|Cedar|Ash|Market} {Street|Avenue|Park}"
_DAMAGE = (
    "{Power is out|Blackout|No electricity} since the earthquake " + _PLACE + ", "
    "{traffic lights are dark|lines are down|a transformer blew}. "
    "{Crews are coming|Drive slowly|Elevators stopped|About 40 homes affected}",
    "Earthquake damage " + _PLACE + ": {cracked walls|broken glass|fallen bricks|a bent roof}. "
    "{No injuries reported|Two people injured|Police closed the road|Inspectors are here}",
    "{Gas leak|Smell of gas|Gas main broke} after the earthquake " + _PLACE + ", "
    "{firefighters are evacuating|engines just arrived|residents told to leave} "
    "{already|right now|as a precaution}",
    "Earthquake shelter {open|set up|ready} " + _PLACE + ". {Volunteers|Families|Staff} need "
    "{water|blankets|cots|diapers} and {food|chargers|medicine|towels}",
)
_SYMPATHY = (
    "{Thinking of|Praying for|Sending love to} {my friends|our family|my cousins|everyone} in "
    "San Diego after the earthquake, {stay safe|please check in|call when you can|hugs from here}",
    "{Flights|Departures|Planes} to San Diego {delayed|held|diverted} after the earthquake while "
    "{runways are inspected|the airport is checked}, {airlines say|expect long waits|be patient}",
)
_REPOSTS = (
    *["RT @synthetic_seismic: Magnitude 5.8 earthquake off San Diego. No tsunami is expected"] * 4,
    *["RT @synthetic_fire: After the earthquake, check for gas leaks and avoid elevators"] * 3,
    *["RT @synthetic_transit: Trolley service is suspended after the earthquake"] * 2,
    "RT @synthetic_power: 12,000 homes are without power after the earthquake",
)
_FLOODED = (
    "our {street|garage|basement|yard} is {flooding|flooded|under water} {right now|already}",
    "flood water is {coming into the house|up to our porch|rising fast here}{!|, we are leaving}",
    "{can't get home|stuck in my car}, the road is completely flooded here",
)
# Each group of posts, with its authors' locations and its language.
_GROUPS = (
    (PostGroup(_FELT, 150, ONSET_SECONDS, 80), _COAST, "en"),
    (PostGroup(_FELT_SPANISH, 70, ONSET_SECONDS, 80), _BORDER, "es"),
    (PostGroup(_DAMAGE, 160, ONSET_SECONDS + 200, 500), _COAST, "en"),
    (PostGroup(_SYMPATHY, 110, ONSET_SECONDS + 300, 500), _FAR_CITIES, "en"),
    (PostGroup(_REPOSTS, 170, ONSET_SECONDS + 240, 450), _COAST + _FAR_CITIES, "en"),
    (PostGroup(_FLOODED, 90, _FLOOD_SECONDS, 420), _VALLEY, "en"),
)
_AUTHORS_PER_GROUP = 120  # Few enough that some authors post twice.


def generate_located_posts() -> Iterator[dict[str, str]]:
    """Yield the `extras` for `write_sample_posts`."""
    random = Random(0)
    for group_index, (group, locations, lang) in enumerate(_GROUPS):
        for created_at, text in group.generate_posts(random):
            author_index = random.randrange(_AUTHORS_PER_GROUP)
            author = f"synthetic_{group_index * _AUTHORS_PER_GROUP + author_index}"
            record = {"created_at": created_at, "author": author, "text": text, "lang": lang}
            column = "place" if author_index % 3 else "author_location"
            yield record | {column: locations[author_index % len(locations)]}
