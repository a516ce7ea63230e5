"""Parses Common Alerting Protocol 1.1 and 1.2 alerts, and the entries of an Atom index of them."""

from collections.abc import Iterator
from datetime import datetime
from xml.etree.ElementTree import Element

from tocsin.corroboration import area_geometry, value_parsers
from tocsin.corroboration.hazard_keywords import EARTHQUAKE_TOPIC, hazard_name_to_topic
from tocsin.corroboration.official_report import OfficialReport, ReportState
from tocsin.corroboration.value_parsers import find_link, find_text, find_time, parse_first_number


def parse_cap_alert(alert: Element) -> Iterator[OfficialReport]:
    """Yield a closing revision for each reference in `alert`, then the report that it contains."""
    kind = find_text(alert, "msgType")
    sent_at = find_time(alert, "sent")
    if find_text(alert, "status") != "Actual" or kind not in ("Alert", "Update", "Cancel"):
        return
    identifier = find_text(alert, "identifier")
    if not (sent_at and identifier):
        raise ValueError("an alert needs <identifier> and <sent>")
    # Weather services also cancel a correct warning once the hazard has passed.
    is_all_clear = "AllClear" in (e.text for e in alert.iterfind("{*}info/{*}responseType"))
    state: ReportState = "withdrawn" if kind == "Cancel" and not is_all_clear else "superseded"
    for reference in find_text(alert, "references").split() if kind != "Alert" else ():
        yield OfficialReport.mark_state(f"cap:{reference.split(',')[-2]}", state, sent_at)
    if kind != "Cancel" and not is_all_clear and (infos := alert.findall("{*}info")):
        # Further <info> blocks are usually translations, or the same hazard in other areas.
        topics = [hazard_name_to_topic(find_text(info, "event")) for info in infos]
        matching = [info for info, topic in zip(infos, topics, strict=True) if topic == topics[0]]
        yield _build_report(identifier, matching, sent_at, sent_at, find_text(infos[0], "web"))


def parse_cap_index_entry(entry: Element) -> Iterator[OfficialReport]:
    """Yield the report that the Atom `entry` summarizes. Raises ValueError if it has no id."""
    identifier = find_text(entry, "identifier", "id")
    updated_at = find_time(entry, "updated", "sent")
    if not identifier:
        raise ValueError("an entry needs an <id>")
    if find_text(entry, "status") != "Actual":
        return
    if find_text(entry, "msgType", "message_type") != "Cancel":
        issued_at = find_time(entry, "published")
        yield _build_report(identifier, [entry], issued_at, updated_at, find_link(entry))
    elif updated_at:
        yield OfficialReport.mark_state(f"cap:{identifier}", "withdrawn", updated_at)


def _build_report(
    cap_id: str, infos: list[Element], issued: datetime | None, updated: datetime | None, url: str
) -> OfficialReport:
    info = infos[0]
    topic = hazard_name_to_topic(find_text(info, "event"))
    paths = (".//{*}circle", ".//{*}polygon")
    shapes = (shape for block in infos for path in paths for shape in block.findall(path))
    area = area_geometry.join_area_shapes(shape.text or "" for shape in shapes)
    parameters = info.iterfind("{*}parameter")
    values = {find_text(item, "valueName"): find_text(item, "value") for item in parameters}
    is_earthquake = topic == EARTHQUAKE_TOPIC
    origin_time = value_parsers.parse_time(values.get("EventTime")) if is_earthquake else None
    started_at = origin_time or find_time(info, "onset", "effective") or updated
    lat, lon = area_geometry.compute_area_center(area)
    return OfficialReport.from_fields(
        id=f"cap:{cap_id}",
        topic=topic or "unknown",
        title=find_text(info, "headline", "title", "event"),
        url=url,
        started_at=started_at,
        ended_at=origin_time or find_time(info, "expires") or started_at,
        issued_at=issued,
        updated_at=updated,
        lat=lat,
        lon=lon,
        area=area,
        magnitude=parse_first_number(values.get("Magnitude", "")) if origin_time else None,
        depth_km=parse_first_number(values.get("Depth", "")) if origin_time else None,
        forecast=find_text(info, "certainty") in ("Possible", "Unlikely")
        or find_text(info, "urgency") == "Future"
        or find_text(info, "event").lower().endswith(("watch", "outlook")),
    )
