"""Renders a list of document blocks as Markdown or HTML.

A plain string is trusted. `UntrustedText` and `IdentifierText` are sanitized, and add no markup.
"""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from importlib import resources
from typing import NamedTuple
from urllib.parse import quote

from tocsin.text.sanitize import MAX_QUOTE_LENGTH, neutralize_links, sanitize_text

_BARS, _MAX_SPARKLINE_BARS = "▁▂▃▄▅▆▇█", 40
_SAFE_IDENTIFIER = re.compile(r"\w[\w.:@-]{0,99}", re.ASCII)
_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class UntrustedText(NamedTuple):
    """A `text` from a post or another external source."""

    text: str


class IdentifierText(NamedTuple):
    """An untrusted handle or id, rendered verbatim as code if its `text` is safe."""

    text: str


class BoldText(NamedTuple):
    """A trusted `text` with strong emphasis."""

    text: str


class Hyperlink(NamedTuple):
    """A trusted `text` that links to `url` if its scheme is HTTP or HTTPS."""

    text: str
    url: str


InlineContent = Sequence[str | UntrustedText | IdentifierText | BoldText | Hyperlink]


class HeadingBlock(NamedTuple):
    """A `line` that is the title at `level` 1, or a section heading."""

    line: InlineContent
    level: int = 2


class ParagraphBlock(NamedTuple):
    """A `line` of body text, in a smaller font if `is_footnote`."""

    line: InlineContent
    is_footnote: bool = False


class ListBlock(NamedTuple):
    """A bulleted or `numbered` list. Each of `items` is a main line and any attribution lines."""

    items: Sequence[Sequence[InlineContent]]
    numbered: bool = False


class BarChartBlock(NamedTuple):
    """A chart of `counts` in equal time steps from `start_label` to `end_label`."""

    counts: Sequence[int]
    start_label: str
    end_label: str
    caption: str


DocumentBlock = HeadingBlock | ParagraphBlock | ListBlock | BarChartBlock


def render_markdown(blocks: Sequence[DocumentBlock]) -> str:
    """Return `blocks` as CommonMark that is also safe to paste into a chat."""
    return "\n\n".join(map(_block_to_markdown, blocks)) + "\n"


def render_html(blocks: Sequence[DocumentBlock], title: str) -> str:
    """Return `blocks` as a page with `title` that has no scripts or external resources."""
    style = resources.files("tocsin.briefing").joinpath("brief.css").read_text("utf-8")
    head = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(neutralize_links(title))}</title>\n<style>\n{style}</style>\n<main>"
    )
    return "\n".join([head, *map(_block_to_html, blocks), "</main>\n</html>\n"])


def _block_to_markdown(block: DocumentBlock) -> str:
    match block:
        case HeadingBlock(line, level):
            return f"{'#' * level} {_line_to_markdown(line)}"
        case ParagraphBlock(line, _):
            return _line_to_markdown(line)
        case ListBlock(items, numbered):
            rows = []
            for number, lines in enumerate(items, 1):
                marker = f"{number}. " if numbered else "- "
                rows.append(marker + f"  \n{' ' * len(marker)}".join(map(_line_to_markdown, lines)))
            return "\n".join(rows)
        case BarChartBlock(counts, start_label, end_label, _):
            step = -(-len(counts) // _MAX_SPARKLINE_BARS)
            totals = [sum(counts[start : start + step]) for start in range(0, len(counts), step)]
            bars = "".join(_BARS[round(total / max(totals) * (len(_BARS) - 1))] for total in totals)
            return f"Posts over time: {start_label} {bars} {end_label}"


def _line_to_markdown(line: InlineContent) -> str:
    parts = []
    for span in line:
        match span:
            case IdentifierText(text) if _SAFE_IDENTIFIER.fullmatch(text):
                parts.append(f"`{text}`")
            case UntrustedText(text) | IdentifierText(text):
                safe_text = sanitize_text(_truncate_text(text))
                is_rtl = any(unicodedata.bidirectional(char) in ("R", "AL") for char in safe_text)
                parts.append(f"\u2068{safe_text}\u2069" if is_rtl else safe_text)
            case BoldText(text):
                parts.append(f"**{text}**")
            case Hyperlink(text, url) if target := _quote_web_url(url):
                parts.append(f"[{text}]({target})")
            case Hyperlink(text, _) | str(text):
                parts.append(text)
    # An untrusted "1." or "-" must not start a list.
    return re.sub(r"^(?=[-+=]|\d+[.)])", "\N{WORD JOINER}", "".join(parts))


def _block_to_html(block: DocumentBlock) -> str:
    match block:
        case HeadingBlock(line, level):
            return f"<h{level}>{_line_to_html(line)}</h{level}>"
        case ParagraphBlock(line, is_footnote):
            return f"<p{' class=note' if is_footnote else ''}>{_line_to_html(line)}</p>"
        case ListBlock(items, numbered):
            rows = []
            for main_line, *attributions in items:
                notes = "".join(f" <small>{_line_to_html(line)}</small>" for line in attributions)
                rows.append(f"<li>{_line_to_html(main_line)}{notes}</li>")
            return "\n".join(["<ol>", *rows, "</ol>"] if numbered else ["<ul>", *rows, "</ul>"])
        case BarChartBlock(counts, start, end, caption):
            height = max(counts)
            bars = "".join(f"M{x},{height}v-{y}h.85v{y}z" for x, y in enumerate(counts) if y)
            labels = "".join(f"<span>{escape(label)}</span>" for label in (start, caption, end))
            return (
                f'<figure><svg viewBox="0 0 {len(counts)} {height}" preserveAspectRatio="none" '
                f'role="img" aria-label="{escape(caption)}"><path d="{bars}"/></svg>'
                f"<figcaption>{labels}</figcaption></figure>"
            )


def _line_to_html(line: InlineContent) -> str:
    parts = []
    for span in line:
        match span:
            case IdentifierText(text) if _SAFE_IDENTIFIER.fullmatch(text):
                parts.append(f"<code>{text}</code>")
            case UntrustedText(text) | IdentifierText(text):
                parts.append(f"<bdi>{escape(neutralize_links(_truncate_text(text)))}</bdi>")
            case BoldText(text):
                parts.append(f"<strong>{escape(text)}</strong>")
            case Hyperlink(text, url) if target := _quote_web_url(url):
                parts.append(f'<a href="{escape(target)}" rel="noreferrer">{escape(text)}</a>')
            case Hyperlink(text, _) | str(text):
                parts.append(escape(text))
    return "".join(parts)


def _truncate_text(text: str) -> str:
    # Flat exports of tweets keep the HTML entity that Twitter sent.
    text = neutralize_links(text[: 8 * MAX_QUOTE_LENGTH].replace("&amp;", "&"))
    return text if len(text) <= MAX_QUOTE_LENGTH else f"{text[: MAX_QUOTE_LENGTH - 1]}…"


def _quote_web_url(url: str) -> str | None:
    return quote(url, safe="/:?&=%#+,;@") if url.startswith(("http://", "https://")) else None
