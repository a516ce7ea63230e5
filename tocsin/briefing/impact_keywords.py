"""Keywords for harm and response, which the `informative` score does not separate from news.

A stem matches a word prefix, or a full word if it ends in a full stop; _ stands for a space.
Each line holds one of the filter's languages.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.briefing.array_selection import Mask, sample_evenly, take_texts
from tocsin.briefing.region_classifier import is_inside_region
from tocsin.columnar.conversion import to_numpy

_STEMS = {
    "casualties": """
        injur wounded killed deaths death_toll fatalit casualt trapped missing hospital rescu
        herid lesionad muert fallecid víctima atrapad desaparecid rescat
        blessé mort. morts. décès victime coincé disparu hôpita
        ferid morto vítima soterrad resgat
        ferit morti. vittim dispersi intrappolat ospedal
        verletzt tote. toten. vermisst verschüttet
        yaralı ölü. enkaz kayıp
        korban luka tewas meninggal
        sugatan patay nawawala
        घायल मौत लापता
        جرحى قتلى ضحايا مصاب
        けが 怪我 負傷 死亡 死者 行方不明 救助""",
    "damage": """
        damag collaps destroy crack rubble buckl shatter debris
        daño derrumb colaps destru grieta escombro
        dégât dommage effondr fissur détruit écroul
        dano. danos. desab rachadura
        danni. crollo crolli crollat crepe. macerie
        schäden schaden eingestürzt einsturz zerstört
        hasar yıkıl çöktü
        rusak roboh ambruk runtuh
        pinsala gumuho nasira
        नुकसान ढह
        أضرار انهيار دمار
        被害 倒壊 損壊""",
    "utilities": """
        outage blackout power_out power_is_out without_power no_power lost_power gas_leak water_main
        apagón electricidad fuga. fugas.
        coupure électricité fuite
        apagão vazamento
        senza_corrente fuga_di_gas
        stromausfall gasleck
        kesinti elektrik
        listrik padam
        brownout kuryente
        बिजली
        انقطاع الكهرباء
        停電 断水 ガス漏れ""",
    "access": """
        closed closure blocked road. roads. highway hwy bridge
        cerrad bloquead carretera puente
        fermé bloqué coupée pont.
        interditad rodovia estrada
        chius bloccat ponte.
        gesperrt brücke
        kapalı köprü
        ditutup jembatan
        sarado tulay
        सड़क
        إغلاق جسر
        通行止 運休 見合わせ""",
    "hazards": """
        fire. fires. explosion tsunami landslide mudslide flooding nuclear
        incendio explosión deslizamiento deslave inundaci
        incendie glissement éboulement inondation nucléaire
        incêndio explosão deslizamento enchente
        incendi. esplosione frana allagament
        brand. erdrutsch überflut
        yangın patlama heyelan
        kebakaran ledakan longsor banjir
        sunog pagguho baha.
        भूस्खलन बाढ़
        حريق انفجار تسونامي
        火災 火事 爆発 津波 土砂崩れ 浸水 原発""",
    "shelter": """
        evacu shelter
        albergue refugio desaloj
        évacu héberg relog
        abrigo desabrigad
        sfollat sgomber
        evaku notunterk
        tahliye
        mengungsi pengungsi
        lumikas likas.
        राहत
        إخلاء إيواء
        避難""",
}
_LETTERS = "a-zß-ɏ"
_MAX_COUNTED_POSTS, _HAZARD_SAMPLE_SIZE, _MAX_HAZARD_SHARE = 20_000, 300, 0.3


def _build_pattern(stems: list[str]) -> str:
    # Japanese has no spaces and Arabic prefixes its articles, so non-Latin stems match anywhere.
    non_latin = [stem for stem in stems if not re.match(r"[\x00-\u024f]", stem)]
    latin = "|".join(stem for stem in stems if stem not in non_latin)
    latin = latin.replace("_", " ").replace(".", f"(?:[^{_LETTERS}]|$)")
    return f"(?:^|[^{_LETTERS}@/])(?:{latin})|{'|'.join(non_latin)}"


IMPACT_PATTERNS = {category: _build_pattern(stems.split()) for category, stems in _STEMS.items()}


def harms(posts: pa.Table) -> dict[str, int]:
    """Count the posts that contain a keyword of each impact category, even as in "no damage".

    Args:
        posts: A result of `event_posts`. Reposts are excluded, as are posts from outside the
            region that name no place in it.

    Returns:
        The nonzero counts, largest first. For a large event they are estimated from a sample.
    """
    is_local = is_inside_region(posts) | to_numpy(posts["names_region"])
    rows = np.flatnonzero(is_local & ~to_numpy(posts["is_repost"]))
    sample = sample_evenly(rows, _MAX_COUNTED_POSTS)
    counts = match_impact_keywords(take_texts(posts, sample), posts).sum(axis=0)
    counts = (counts * len(rows) // max(len(sample), 1)).tolist()
    ranked = sorted(zip(IMPACT_PATTERNS, counts, strict=True), key=lambda pair: -pair[1])
    return {category: count for category, count in ranked if count}


def match_impact_keywords(texts: pa.ChunkedArray, posts: pa.Table) -> Mask:
    """Return a mask with a row for each of `texts` and a column for each of `IMPACT_PATTERNS`.

    Hazards are not matched if many of the event's `posts` name one, such as "fire" in a wildfire.
    """
    sample = take_texts(posts, sample_evenly(np.arange(len(posts)), _HAZARD_SAMPLE_SIZE))
    lowercase = pc.utf8_lower(texts)
    masks = {category: _match_category(lowercase, category) for category in IMPACT_PATTERNS}
    if _match_category(pc.utf8_lower(sample), "hazards").sum() > _MAX_HAZARD_SHARE * len(sample):
        masks["hazards"] = np.zeros(len(texts), bool)
    return np.column_stack(list(masks.values()))


def _match_category(lowercase_texts: pa.ChunkedArray, category: str) -> Mask:
    return to_numpy(pc.match_substring_regex(lowercase_texts, IMPACT_PATTERNS[category]))
