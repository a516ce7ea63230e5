"""Regular expressions for the markup of a post, to compose into larger patterns."""

LINK = r"https?://\S+"
MENTION = r"@\w+"
HASHTAG = r"#\w+"
