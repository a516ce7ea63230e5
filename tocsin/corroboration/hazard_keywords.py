"""Multilingual keyword patterns for the hazard of each built-in topic."""

import re

# An earthquake lasts about a minute, so it is matched by origin time and magnitude.
EARTHQUAKE_TOPIC = "earthquake"
# Valid in both RE2 and `re`. The first pattern that matches an event name determines its topic.
_KEYWORDS = {
    "earthquake": "quake|s[ií]smo|temblor|terremoto|tremor|s[ée]isme|tremblement de terre|erdbeben"
    "|deprem|gempa|lindol|bhukamp|भूकंप|زلزال|地震",
    "landslide": "land ?sli[dp]|mud ?slide|rock ?slide|debris flow|desliza?m|derrumbe|erdrutsch"
    "|glissement de terrain|[ée]boulement|\\bfran[ae]\\b|heyelan|longsor|भूस्खलन|انهيار أرضي|土砂",
    "flood": "flood|inunda[cç]|inonda[tz]|enchente|alluvion|hochwasser|überschwemm|banjir"
    "|\\bbaha\\b|sel bask|बाढ़|فيضان|洪水",
    "wildfire": "wild ?fire|bush ?fire|forest fire|brush fire|^fire warning|inc[eê]ndi|waldbrand"
    "|feu de forêt|orman yang|kebakaran hutan|जंगल की आग|حريق غاب|山火事",
    "storm": "storm|hurricane|typhoon|cyclone|tornado|blizzard|high wind|tormenta|hurac[aá]n"
    "|temp[eê]t|tempesta|sturm|fırtına|badai|bagyo|तूफ़?ान|عاصفة|台風",
}
_IMPACT_PATTERN = (
    r"\b(kill|hits?\b|strikes?\b|struck|bur(y|ie[sd])|destroy|swe(ep|pt)|swamp|submerg|strand|batter"
    r"|slam|lash|rip(s|ped)|rag(es|ing)|evacuat|rescu|dead\b|die[sd]?\b|missing|injur|flooded|block"
    r"|clos(es|ed)|muert|herid|desaparecid|damnificad|azota|arrasa|sepulta|inundad|destru|evac[uú]a)"
)
_NOT_ACTUAL_PATTERN = (
    r"\b(no|not|sin|warn\w*|watch|risks?|threat\w*|forecasts?|expected|possible|could|may|would"
    r"|brac\w+|prepar\w+|drills?|exercise|anniversary|years?|months?|since|ago|insur\w+|bond|bill"
    r"|funding|lawsuit|alerta|riesgo|podría|simulacro|aniversario|años?|meses|(19|20)\d\d)\b"
)


def get_topic_keyword_pattern(topic: str) -> str:
    """Return the regex for mentions of `topic`. A user-defined topic is matched by its name."""
    return _KEYWORDS.get(topic) or " ?".join(map(re.escape, topic.split("_")))


def hazard_name_to_topic(name: str) -> str:
    """Return the topic of a `name` such as "Flash Flood Warning", or a slug such as `tsunami`."""
    name = name.lower()
    slug = "_".join(re.findall(r"\w+", re.sub(r" (warning|watch|advisory|alert)$", "", name)))
    return find_mentioned_topic(name) or slug


def find_mentioned_topic(text: str) -> str | None:
    """Return the first built-in topic whose keywords occur in `text`."""
    return next((topic for topic in _KEYWORDS if re.search(_KEYWORDS[topic], text, re.I)), None)


def is_impact_headline(headline: str) -> bool:
    """Return whether the English or Spanish `headline` reports an actual, recent impact."""
    mentions_impact = bool(re.search(_IMPACT_PATTERN, headline, re.I))
    return mentions_impact and not re.search(_NOT_ACTUAL_PATTERN, headline, re.I)
