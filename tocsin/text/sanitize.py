"""Sanitizes untrusted text for mail and chat messages."""

import re

MAX_QUOTE_LENGTH = 280
# Services escape differently, and most cannot escape a mention. The full-width forms look the same
# and are markup in none of them.
_FULL_WIDTH_FORMS = {ord(char): ord(char) + 0xFEE0 for char in "@#<>&*_~`[]{}|\\$"}
_ANY_LINK = re.compile(r"[a-z][a-z0-9+.-]{0,15}://\S*|pic\.twitter\.com/\S*", re.IGNORECASE)
_HOSTNAME_DOT = re.compile(r"(?<=\w)\.(?=[^\W\d])|(?<=\d)\.(?=\d+\.\d)")
_CONTROL_CHARS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def neutralize_links(text: str) -> str:
    """Return `text` on one line, with nothing that a mail or chat client would make a link."""
    text = _ANY_LINK.sub("(link)", " ".join(_CONTROL_CHARS.sub(" ", text).split()))
    return _HOSTNAME_DOT.sub("\N{ONE DOT LEADER}", text)


def sanitize_text(text: str) -> str:
    """Return `text` on one line, with its mentions, links and markup disabled."""
    return neutralize_links(text).translate(_FULL_WIDTH_FORMS)
