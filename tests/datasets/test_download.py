import hashlib
import json

import pytest

from tests.support.fake_servers import FakeHttpServer
from tocsin.cli.main import main
from tocsin.datasets.download import (
    DatasetFile,
    DatasetSource,
    convert_cresci_dataset,
    convert_idrisi_dataset,
    convert_region_dataset,
    download_datasets,
    load_dataset_sources,
)
from tocsin.datasets.local_files import read_dataset_file
from tocsin.errors import TocsinError


class FakeUpstreamServer(FakeHttpServer):
    def __init__(self, files):
        super().__init__()
        self.files = files
        self.requested_paths = []
        self.base_url = f"http://127.0.0.1:{self.port}"

    def handle_request(self, request, handler):
        self.requested_paths.append(request.path)
        content = self.files.get(request.path)
        handler.reply(404 if content is None else 200, content or b"", {"Connection": "close"})


def make_source(**contents):
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    files = {f"set/{name}.txt.gz": DatasetFile(digest, [name]) for name, digest in digests.items()}
    return DatasetSource("set", "owner/name", "abc", "MIT", "credit", files)


def test_only_verified_files_are_kept_and_a_rerun_fetches_the_rest(tmp_path):
    sources = [make_source(a=b"one", b=b"two", c=b"three")]
    with FakeUpstreamServer(
        {"/owner/name/abc/a": b"tampered", "/owner/name/abc/c": b"three"}
    ) as server:
        with pytest.raises(TocsinError, match=r"(?s)2 of 3.*a.txt.gz: .*checksum.*b.txt.gz: .*404"):
            download_datasets(sources, tmp_path, server.base_url)
        assert [path.name for path in (tmp_path / "set").iterdir()] == ["c.txt.gz"]
        server.files = {"/owner/name/abc/a": b"one", "/owner/name/abc/b": b"two"}
        download_datasets(sources, tmp_path, server.base_url)
    assert list(map(read_dataset_file, sorted(tmp_path.glob("set/*")))) == [
        b"one",
        b"two",
        b"three",
    ]


def test_modified_file_is_logged_and_not_overwritten(tmp_path, caplog):
    (path := tmp_path / "set/a.txt.gz").parent.mkdir()
    path.write_bytes(b"mine")
    with FakeUpstreamServer({"/owner/name/abc/a": b"one"}) as server:
        download_datasets([make_source(a=b"one")], tmp_path, server.base_url)
    assert (path.read_bytes(), server.requested_paths) == (b"mine", [])
    assert "not the pinned version" in caplog.text


def test_persistent_server_error_is_retried_then_raised(tmp_path):
    with FakeHttpServer() as server:
        server.status, server.headers = 503, {"Connection": "close"}
        with pytest.raises(TocsinError, match="run this again"):
            download_datasets([make_source(a=b"one")], tmp_path, f"http://127.0.0.1:{server.port}")
    assert len(server.requests) == 4


def test_unknown_set_is_a_usage_error(tmp_path, capsys):
    assert main(["data", "list", "streams", "--data", str(tmp_path)]) == 2
    assert "The sets are crisislex" in capsys.readouterr().err


@pytest.mark.slow
def test_fetch_command_downloads_the_unconverted_sets_from_a_mirror(data, tmp_path):
    sources = [source for source in load_dataset_sources() if not source.conversion]
    files = {
        f"/{source.repository}/{source.commit}/{file.upstream_paths[0]}": read_dataset_file(
            data / name
        )
        for source in sources
        for name, file in source.files.items()
    }
    sets = {source.set for source in sources}
    with FakeUpstreamServer(files) as server:
        assert (
            main(["data", "fetch", *sets, "--data", str(tmp_path), "--mirror", server.base_url])
            == 0
        )
    for name in sets:
        actual, expected = (
            {path.relative_to(root) for path in root.glob(f"{name}/**/*")}
            for root in (tmp_path, data)
        )
        assert actual == expected


def test_converters_remove_author_identities():
    post = {"tweet_id": 1, "user_id": "99", "text": "a", "created_at": "t", "location_mentions": []}
    merged = convert_idrisi_dataset(*[json.dumps(post).encode()] * 2)
    assert [json.loads(line)["split"] for line in merged.splitlines()] == ["train", "dev"]
    assert b"99" not in merged

    header = "id,text,source,{}latitude,longitude,created_at,disaster,class\n"
    row = '1,"a, b",web,{}NULL,NULL,t,2,damage\n'
    upstream = header.format("user_screen_name,user_id,") + row.format("ana,99,")
    assert convert_cresci_dataset(upstream.encode()).decode() == header.format("") + row.format("")

    merged = convert_region_dataset(
        b"a,  b, 2014-08-11 07:00:00, 99, 1.5, -2\n", b"c, 2014-08-11 06:00:00, 99, 3, 4"
    )
    user = hashlib.sha256(b"99").hexdigest()[:12]
    assert merged.decode().splitlines()[1:] == [
        f"2014-08-11T06:00:00Z,{user},3,4,unaffected,c",
        f'2014-08-11T07:00:00Z,{user},1.5,-2,affected,"a,  b"',
    ]
