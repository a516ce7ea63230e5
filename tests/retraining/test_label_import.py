import pytest

from tests.support.commands import make_flat_post
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.cli.main import main
from tocsin.warehouse.labels import read_labeled_posts


@pytest.fixture
def home(tmp_path):
    home = WarehouseBuilder(tmp_path / "home")
    home.add_records(
        [
            make_flat_post(1),
            make_flat_post(2),
            make_flat_post(3),
            make_flat_post(3, text="from another file"),
        ]
    )
    return home


def run_label_command(home, content, *arguments):
    (path := home.home_path / "labels.csv").write_bytes(content.encode())
    return main(["label", str(path), "--home", str(home.home_path), *arguments])


def test_spreadsheet_import_is_idempotent_and_can_be_withdrawn(home, caplog):
    sheet = (
        "\ufeffID;Topic;First-hand?;Related;N\r\n1.0;Flood;YES;NA;x\r\n2;flood;;no;\r\n9;;;no;\r\n"
    )
    assert run_label_command(home, sheet) == run_label_command(home, sheet) == 0
    assert "Left out 1 labels" in caplog.text
    assert "0 are new" in caplog.text
    labeled = read_labeled_posts(home.warehouse).sort_by("related").to_pydict()
    assert (labeled["topic"], labeled["firsthand"]) == ([None, "flood"], [False, True])
    assert home.read_column("labels", "origin") == ["labels.csv"] * 2
    assert run_label_command(home, "", "--withdraw") == 0
    assert not len(read_labeled_posts(home.warehouse))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,related\nhello,yes\n", "need a column post_key or id"),
        ("id,related\n1,yes\n2,maybe\n", "label 2: related is 'maybe'"),
        ("id,topic\n1,quake\n", "'quake' is none of earthquake"),
        ("id,related,firsthand\n1,no,yes\n", "not related"),
        ("id,related\n1,yes\n1,no\n", "an earlier row"),
        ("id,related\n1,yes\n3,no\n", "Give their post_key"),
        ("id,related\n1.25E+18,yes\n1.25E+18,no\n", "rounded the id column"),
        ("id,related\n9,yes\n", "none of these posts is stored"),
    ],
)
def test_invalid_file_is_rejected_and_imports_nothing(home, capsys, content, cause):
    assert run_label_command(home, content) == 1
    assert cause in capsys.readouterr().err
    assert not home.read_column("labels", "post_key")
