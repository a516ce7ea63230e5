import json

from tocsin.cli.main import main


def test_each_post_gets_its_toponyms_and_location_in_input_order(tmp_path, capsys):
    rows = ["id,text,lat,lon", '2,"Fire near Porto, Portugal",,', "1,hello,,", "3,In Rome,1.5,2.5"]
    (tmp_path / "posts.csv").write_text("\n".join(rows))
    assert main(["locate", str(tmp_path / "posts.csv")]) == 0
    fire, hello, tagged = map(json.loads, capsys.readouterr().out.splitlines())
    assert [fire["id"], hello["id"], tagged["id"]] == ["2", "1", "3"]
    assert [place["text"] for place in fire["places"]] == ["Porto", "Portugal"]
    assert fire["places"][0].keys() >= {"text", "name", "country", "lat", "lon"}
    assert (fire["place_name"], fire["place_country"], fire["placed_by"]) == ("Porto", "PT", "text")
    assert (hello["places"], hello["placed_by"]) == ([], None)
    assert (tagged["place_lat"], tagged["placed_by"]) == (1.5, "coordinates")
    assert tagged["places"][0]["name"] == "Rome"
