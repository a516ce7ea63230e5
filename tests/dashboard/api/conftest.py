import pytest

from tests.support.commands import make_earthquake_posts, make_flat_post
from tests.support.dashboard_server import run_dashboard_thread
from tests.support.warehouse_builder import WarehouseBuilder

NAPA, SUVA, APIA = (38.3, -122.29), (-18.14, 178.44), (-13.83, -171.76)


def make_located_post(number, text, point, lang):
    created_at = f"2024-03-02T09:0{number}:00Z"
    return make_flat_post(number, created_at, text=text, lang=lang, lat=point[0], lon=point[1])


@pytest.fixture
def home(tmp_path):
    return WarehouseBuilder(tmp_path / "home")


@pytest.fixture
def api(home):
    with run_dashboard_thread(home.home_path) as client:
        yield client


@pytest.fixture(scope="package")
def populated_home(tmp_path_factory):
    """An earthquake in two hours of posts, and a few located posts the next day. Read-only."""
    home = WarehouseBuilder(tmp_path_factory.mktemp("populated"))
    home.add_and_detect(make_earthquake_posts(1))
    home.add_and_detect(
        [
            make_located_post(1, "Earthquake! The chimney just fell", NAPA, "en-US"),
            make_located_post(2, "Inundación en mi calle, el agua entra en casa", SUVA, "es"),
            make_located_post(3, "Our street is flooding, water in the house", APIA, "en"),
            make_flat_post(
                4, "2024-03-02T09:04:00Z", text='=HYPERLINK("x"), a "chimney"\nsweep', lang="en"
            ),
        ]
    )
    return home


@pytest.fixture(scope="package")
def read_only_api(populated_home):
    with run_dashboard_thread(populated_home.home_path) as client:
        yield client


@pytest.fixture(scope="package")
def event(populated_home):
    (event,) = populated_home.warehouse.events()
    return event
