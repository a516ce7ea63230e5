"""Context words, which indicate whether an adjacent word is a place name."""

# The role flags of a gazetteer key.
PRECEDES_PLACE, PERSON_OR_STORM_TITLE, FOLLOWS_PLACE, NAME_SUFFIX, COMMON_WORD = 1, 2, 4, 8, 16
ABBREVIATION = 32  # A name only in upper case. A context word is never a name by itself.

CONTEXT_WORDS = {
    # Prepositions, compass directions, and hazards.
    PRECEDES_PLACE: """
        in near from across around outside throughout hits hit strikes off downtown central
        north south east west northern southern eastern western
        northeast northwest southeast southwest
        en desde cerca sacude em no na perto à au sur vers près dans nel nella vicino bei aus nach
        di dari ke sa taga في в во у στην στη στο
        earthquake quake sismo temblor terremoto séisme gempa banjir deprem lindol erdbeben
    """,
    PERSON_OR_STORM_TITLE: """
        hurricane hurricanes typhoon cyclone storm huracán tifón ciclón tormenta furacão ouragan
        tempête uragano bagyong mr mrs ms dr sr sra president presidente senator sen gov governor
        minister mayor pastor rep prince king queen lady
    """,
    # Kinds of place, hazards, and postpositions.
    FOLLOWS_PLACE: """
        city district province state region area valley coast
        earthquake quake flood floods flooding wildfire wildfires fire fires landslide
        da de ta te में 県 市 府 町 で
    """,
    NAME_SUFFIX: "county parish township island islands bay beach",  # Only when capitalized.
    # Names of regions that seldom refer to the region.
    COMMON_WORD: """
        centre center capital centro norte sur este oeste nord sud est ouest oriental occidental
    """,
}
