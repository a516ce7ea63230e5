"""The text of the situation report. Every estimate in it is marked as a guess."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo

from msgspec.structs import replace

from tocsin.alerts.alert_message import Alert, AlertKind
from tocsin.briefing import document_renderer as doc
from tocsin.briefing.document_renderer import DocumentBlock, InlineContent, UntrustedText
from tocsin.briefing.result_types import EventBrief, LdaTheme, PlaceSummary, QuotedPost
from tocsin.corroboration.official_report import OfficialReport
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE

_MAX_REPORTS, _MAX_FIRST_POSTS, _MAX_TOWNS, _MIN_ACCOUNTS, _MIN_CHART_BARS = 3, 3, 6, 2, 4
_MIN_LOCATED_SHARE = 0.8  # of the posts inside or outside, for that side to be stated as fact
_HARM_NAMES = {"access": "roads or closures", "hazards": "further hazards", "shelter": "evacuation"}
_FOOTNOTE = (
    "Written by tocsin from unverified posts, whose links are removed. A theme's share is of the"
    " more informative posts. Places: GeoNames (CC BY), Countries States Cities Database (ODbL)."
)
_GUESS = "That is a guess from wording and behaviour, which did little better than chance in tests."
_UNIT_SECONDS = {"day": SECONDS_PER_DAY, "hour": SECONDS_PER_HOUR, "minute": SECONDS_PER_MINUTE}


def brief_to_markdown(brief: EventBrief, zone: tzinfo = UTC) -> str:
    """Return `brief` as Markdown, with its times in `zone`."""
    return doc.render_markdown(list(_BriefComposer(brief, zone).build_blocks()))


def brief_to_html(brief: EventBrief, zone: tzinfo = UTC) -> str:
    """Return `brief` as a self-contained HTML page, with its times in `zone`."""
    composer = _BriefComposer(brief, zone)
    return doc.render_html(list(composer.build_blocks()), composer.format_title())


class _BriefComposer:
    def __init__(self, brief: EventBrief, zone: tzinfo) -> None:
        self.brief, self.event, self.overview = brief, brief.event, brief.overview
        self.zone, self.start = zone, brief.event.started_at.astimezone(zone)

    def format_title(self) -> str:
        kind: AlertKind = "retracted" if self.event.review == "dismissed" else "opened"
        place, event = self.event.place, replace(self.event, place=None)
        alert = Alert(id="", kind=kind, subject="", created_at=event.alerted_at, event=event)
        # Not "near": a large city has more authors than the town that was hit.
        return alert.headline + (f", reported around {place}" if place else "")

    def build_blocks(self) -> Iterator[DocumentBlock]:
        start, last_at, counts = self.start, self.overview.last_at, self.overview.counts
        yield doc.HeadingBlock([UntrustedText(self.format_title())], level=1)
        until = f" up to {self.format_time(last_at)}" if last_at else ""
        zone = f"{start:%Z}" if f"{start:%Z}".isalpha() else f"UTC{start:%z}"
        subtitle = f"Situation report from social posts{until}. Times are {zone}."
        yield doc.ParagraphBlock([f"{start:%A} {start.day} {start:%B %Y}. {subtitle}"])
        yield doc.ListBlock([[line] for line in self.build_summary_lines()])
        if last_at and len(counts) >= _MIN_CHART_BARS:
            step = _format_duration(self.overview.step_seconds)
            caption = f"Posts over time: at most {max(counts):,} in {step}"
            labels = self.format_time(start), self.format_time(last_at)
            yield doc.BarChartBlock(counts, *labels, caption)
        if quotes := self.brief.useful:
            yield doc.HeadingBlock(["Most useful posts"])
            yield doc.ListBlock(list(map(self.format_quote, quotes)), numbered=True)
        if quotes := self.brief.first[:_MAX_FIRST_POSTS]:
            yield doc.HeadingBlock(["First posts"])
            yield doc.ListBlock(list(map(self.format_quote, quotes)))
        if self.overview.posts:
            yield doc.HeadingBlock(["Where the posts come from"])
            yield doc.ParagraphBlock(self.format_origins())
            yield from self.build_theme_blocks()
            yield from self.build_account_blocks()
        footnote: InlineContent = [_FOOTNOTE, " Event ", doc.IdentifierText(self.event.id), "."]
        yield doc.ParagraphBlock(footnote, is_footnote=True)

    def build_summary_lines(self) -> Iterator[InlineContent]:
        brief, event, overview = self.brief, self.event, self.overview
        yield [doc.BoldText("Status."), f" {' '.join(self.build_status_sentences())}"]
        for report in brief.reports[:_MAX_REPORTS]:
            yield [doc.BoldText("Official."), " ", *self.format_official_report(report)]
        lag = _format_duration((event.alerted_at - event.started_at).total_seconds())
        timing = f" First post at {self.start:%H:%M:%S}; detected {lag} later."
        if earlier := brief.earlier:
            timing += f" An earlier event here began at {self.format_time(earlier.started_at)}."
        if later := brief.later:
            timing += f" The next event here began at {self.format_time(later.started_at)}."
        yield [doc.BoldText("When."), timing]
        location: InlineContent = [" Unknown: too few posts agree on a place."]
        if event.place:
            point = f" ({event.lat}, {event.lon}). It may have struck elsewhere."
            location = [" The first witnesses were around ", UntrustedText(event.place), point]
        if towns := _format_towns(brief.named):
            location = [*location, " The towns that most authors name: ", *towns, "."]
        yield [doc.BoldText("Where."), *location]
        totals = " None of its posts is stored any more."
        if overview.posts:
            totals = f" {_format_count(overview.posts, 'post')}"
            totals += f" by {_format_count(overview.authors, 'author')}" if overview.authors else ""
            totals += f"; {overview.firsthand:,} read as first-hand"
            totals += f"; {_format_count(overview.reposts, 'repost')}." if overview.reposts else "."
        yield [doc.BoldText("How many."), totals]
        harms = [f"{_HARM_NAMES.get(key, key)} ({count:,})" for key, count in brief.harms.items()]
        if harms:
            caveat = "These count words, so “no damage” counts too."
            yield [doc.BoldText("Harm."), f" Posts mention {', '.join(harms)}. {caveat}"]

    def build_status_sentences(self) -> Iterator[str]:
        if self.event.review != "unreviewed":
            yield f"An analyst {self.event.review} it."
        if self.event.corroboration == "confirmed":
            yield "An official report confirms it."
            if (lead_seconds := self.event.lead_seconds or 0) >= 1:
                yield f"The alert came {_format_duration(lead_seconds)} before the first report."
        elif self.event.report_id:
            yield "The report that confirmed it was revised or withdrawn."
        else:
            yield "No official report has been matched to it."
        if self.event.weak:
            yield "It rests on a few posts, with no burst."
        if self.event.closed_at:
            yield f"Tracking ended at {self.format_time(self.event.closed_at)}."
        else:
            yield "It is still being tracked."

    def format_official_report(self, report: OfficialReport) -> InlineContent:
        facts = [f"magnitude {report.magnitude:.1f}"] if report.magnitude is not None else []
        facts += [f"depth {report.depth_km:.0f} km"] if report.depth_km is not None else []
        if report.started_at:
            facts.append(f"at {self.format_time(report.started_at, '%H:%M:%S')}")
        facts += [report.state] if report.state != "current" else []
        title = UntrustedText(report.title or report.id)
        link: InlineContent = [", ", doc.Hyperlink("report", report.url)] if report.url else []
        return [title, f": {', '.join(facts)} (", doc.IdentifierText(report.id), *link, ")."]

    def format_origins(self) -> InlineContent:
        region, sides, sentences = self.overview.region, self.overview.sides, []
        if region and (located := sides.inside + sides.outside):
            sentences.append(
                f"Of {_format_count(located, 'post')} with coordinates or a place tag, "
                f"{sides.inside:,} came from inside the region, taken as {region.radius_km:.0f} km "
                f"around the first witnesses, and {sides.outside:,} from outside."
            )
        if guessed := sides.guessed_inside + sides.guessed_outside:
            sentences.append(f"There is no usable location for {_format_count(guessed, 'post')}.")
        if sides.guessed_inside:
            sentences.append(f"Of these, {sides.guessed_inside:,} may be from inside. {_GUESS}")
        towns = _format_towns(self.brief.origins)
        return [" ".join(sentences), *([" Authors by town: ", *towns, "."] if towns else [])]

    def build_theme_blocks(self) -> Iterator[DocumentBlock]:
        themes, sides = self.brief.themes, self.overview.sides
        for side, kind, side_themes, located, guessed in (
            ("inside", "witness-like", themes.inside, sides.inside, sides.guessed_inside),
            ("outside", "other", themes.outside, sides.outside, sides.guessed_outside),
        ):
            if side_themes:
                is_located = located >= _MIN_LOCATED_SHARE * (located + guessed)
                scope = f"{side} the region" if is_located else f"of {kind} posts (guessed {side})"
                has_both = themes.inside and themes.outside
                yield doc.HeadingBlock([f"Themes {scope}" if is_located or has_both else "Themes"])
                yield doc.ListBlock([_format_theme(theme) for theme in side_themes])

    def build_account_blocks(self) -> Iterator[DocumentBlock]:
        items: list[Sequence[InlineContent]] = []
        for account in self.brief.follow:
            locality = "in the region" if account.locality >= 0.5 else "mostly outside the region"
            facts = [locality if account.located else "location unknown"]
            facts.append(_format_count(account.posts, "post"))
            facts += [f"reposted by {account.reposted:,}"] if account.reposted else []
            if is_quoted := account.example in self.brief.useful:
                facts.append(f"see post {self.brief.useful.index(account.example) + 1} above")
            example = [] if is_quoted else [_format_post_text(account.example)]
            items.append([[doc.IdentifierText(account.author), f": {', '.join(facts)}"], *example])
        if items:
            yield doc.HeadingBlock(["Whom to follow"])
            yield doc.ListBlock(items)
        nodes = [node for node in self.brief.network.sources if node.reposted >= _MIN_ACCOUNTS]
        names = _join_lines([doc.IdentifierText(n.name), f" ({n.reposted:,})"] for n in nodes)
        if names:
            yield doc.ParagraphBlock(["Reposted by the most accounts: ", *names, "."])

    def format_quote(self, quote: QuotedPost) -> list[InlineContent]:
        time = self.format_time(quote.created_at, "%H:%M:%S")
        attribution: list[InlineContent] = [[doc.Hyperlink(time, quote.url) if quote.url else time]]
        attribution += [[doc.IdentifierText(quote.author)]] if quote.author else []
        attribution += [["from ", UntrustedText(quote.place)]] if quote.place else []
        return [_format_post_text(quote), _join_lines(attribution)]

    def format_time(self, timestamp: datetime, time_format: str = "%H:%M") -> str:
        """Format `timestamp`, with its zone and date where they differ from the event's start."""
        time = timestamp.astimezone(self.zone)
        zone = f" {time:%Z}" if time.utcoffset() != self.start.utcoffset() else ""
        day = f" on {time.day} {time:%B}" if time.date() != self.start.date() else ""
        return f"{time:{time_format}}{zone}{day}"


def _format_theme(theme: LdaTheme) -> list[InlineContent]:
    share = f" ({theme.share:.0%})" if theme.share < 1 else ""
    return [[UntrustedText(", ".join(theme.words)), share], _format_post_text(theme.example)]


def _format_post_text(quote: QuotedPost) -> InlineContent:
    return ["“", UntrustedText(quote.text), "”"]


def _format_towns(places: Sequence[PlaceSummary]) -> InlineContent:
    """List `places` with their author counts, omitting the country code of the first."""
    towns = [place for place in places if place.authors >= _MIN_ACCOUNTS][:_MAX_TOWNS]
    country = towns[0].name[-len(", US") :] if towns else ""
    return _join_lines(
        [UntrustedText(town.name.removesuffix(country)), f" ({town.authors:,})"] for town in towns
    )


def _join_lines(lines: Iterable[InlineContent]) -> InlineContent:
    return [span for line in lines for span in (", ", *line)][1:]


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in _UNIT_SECONDS.items():
        if seconds >= 2 * unit_seconds or seconds == unit_seconds:
            return _format_count(round(seconds / unit_seconds), unit)
    return _format_count(round(seconds), "second")
