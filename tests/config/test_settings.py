import re
from pathlib import Path

import msgspec
import pytest

from tocsin.config.settings import Settings, load_settings
from tocsin.errors import UsageError

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
RECEIVER = '[[receivers]]\nname = "desk"\ncap_folder = "cap"\n'


@pytest.fixture
def load_toml(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "tocsin.toml").write_bytes(text.encode(encoding))
        return load_settings(home=tmp_path)

    return write_and_load


def test_missing_or_empty_file_yields_the_defaults(load_toml, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_settings(home=tmp_path / "new") == load_toml("") == Settings()


def test_explicit_path_overrides_home_and_home_overrides_working_directory(tmp_path, monkeypatch):
    for port, name in enumerate(["named", "home", "current"]):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tocsin.toml").write_text(f"monitoring.port = {port}")
    monkeypatch.chdir(tmp_path / "current")
    explicit_path, home = tmp_path / "named/tocsin.toml", tmp_path / "home"
    results = [
        load_settings(explicit_path, home),
        load_settings(home=home),
        load_settings(home=tmp_path),
    ]
    assert [settings.monitoring.port for settings in results] == [0, 1, 2]


def test_missing_explicit_path_raises(tmp_path):
    with pytest.raises(UsageError, match=r"missing\.toml: No such file"):
        load_settings(tmp_path / "missing.toml")


def test_bom_and_crlf_are_accepted(load_toml):
    text = RECEIVER.replace("desk", "León, ड्यूटी desk")
    assert load_toml(text.replace("\n", "\r\n"), "utf-8-sig") == load_toml(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_file_raises_with_advice(load_toml, encoding):
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        load_toml("# León", encoding)


def test_model_path_is_relative_to_the_settings_file(load_toml, tmp_path):
    assert load_toml('model = "models/new"').model == str(tmp_path.resolve() / "models/new")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[detecton]", 'unknown key "detecton". Did you mean "detection"?'),
        ("[DETECTION]", 'Did you mean "detection"?'),
        ("[collect.x]\nrule = []", 'Did you mean "collect.x.rules"?'),
        (RECEIVER + "area = {lat = 0, long = 0}", 'Did you mean "receivers.area.lon"?'),
        ("[detection]\nxyz = 1", "The keys here are detector, sensitivity"),
        (
            'detection.sensitivity = "max"',
            'detection.sensitivity is one of "high", "low", "normal"',
        ),
        ('monitoring.port = "many"', "monitoring.port: Expected `int"),
        ("collect.flush_seconds = 0", "collect.flush_seconds: Expected `float` > 0"),
        ("collect.flush_seconds = inf", "collect.flush_seconds"),
        (RECEIVER + "area = {lat = 91, lon = 0, radius_km = 1}", "receivers[0].area.lat"),
        (RECEIVER + "topics = []", "receivers[0].topics"),
        (RECEIVER + 'webhook = "http://127.0.0.1"', "needs one of webhook, apprise and cap_folder"),
        (RECEIVER + RECEIVER.replace("desk", "Desk"), 'two receivers are named "desk"'),
        (RECEIVER.replace("desk", "../desk"), "receivers[0]: name must have 1 to 60"),
        (RECEIVER.replace("[[receivers]]", "[receivers]"), "Write [[receivers]]"),
        ("model = new", "(at line 1, column 9). Put text in quotes"),
        ('model = "C:\\Users"', "single quotes"),
        ("model = “new”", "straight quotes"),
        ('model = "\\u0000"', "model contains a NUL"),
        ('sensitivity = "high"', "It belongs under [detection]"),
        ('[detection]\nmodel = "new"', "It belongs above the first section"),
        ('corroboration.feeds = "quakes.csv"', "corroboration.feeds is a list"),
        ("[spark.conf]\nspark.executor.cores = 4", "put each key and value in quotes"),
    ],
)
def test_error_message_names_the_key_or_position(load_toml, text, message):
    with pytest.raises(UsageError, match=r"tocsin\.toml: ") as error:
        load_toml(text)
    assert message in str(error.value)


def iter_keys(kind):
    for inner in [*getattr(kind, "types", ()), *filter(None, [getattr(kind, "item_type", None)])]:
        yield from iter_keys(inner)
    for field in getattr(kind, "fields", ()):
        yield from list(iter_keys(field.type)) or [field.encode_name]


def test_every_key_is_documented():
    page = (DOCS_DIRECTORY / "configuration.md").read_text()
    all_keys = set(iter_keys(msgspec.inspect.type_info(Settings)))
    assert {"model", "radius_km", "backfill"} <= all_keys
    assert {key for key in all_keys if not re.search(rf"[`.]{key}`", page)} == set()


def test_every_documented_example_loads(load_toml):
    pages = "".join(page.read_text() for page in sorted(DOCS_DIRECTORY.rglob("*.md")))
    examples = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)
    assert examples
    for example in examples:
        assert load_toml(example) != Settings(), example


def test_home_ignores_the_settings_of_another_home(tmp_path, monkeypatch):
    (tmp_path / "live/warehouse").mkdir(parents=True)
    (tmp_path / "live/tocsin.toml").write_text("tables.retention_days = 30")
    monkeypatch.chdir(tmp_path / "live")
    assert load_settings().tables.retention_days == 30
    assert load_settings(home=tmp_path / "archive").tables.retention_days is None


def test_dangling_settings_symlink_raises(tmp_path):
    (tmp_path / "tocsin.toml").symlink_to(tmp_path / "missing/tocsin.toml")
    with pytest.raises(UsageError, match=r"tocsin\.toml: No such file"):
        load_settings(home=tmp_path)
