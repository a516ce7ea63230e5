import pytest

from tests.support.parser_fuzzer import PARSERS, find_crashes


@pytest.mark.parametrize("parser", PARSERS)
def test_corrupt_file_is_parsed_or_raises_tocsin_error(parser, tmp_path):
    assert list(find_crashes(parser, tmp_path / "file", round_count=200)) == []
