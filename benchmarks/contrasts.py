"""Made-up, model-labelled claims that differ from their source in one figure, word or field.

Real answers seldom have such a pair, so the blend is fitted on these too.
"""

import json

import pyarrow as pa

# A fact with a gap, what the source has there, the same in another spelling, and something else.
_FACTS = [
    ("The cellar is kept at {} all year.", "-3 °C", "minus 3 degrees Celsius", "3 °C"),
    ("A day pass for the pool costs {}.", "£15", "15 GBP", "$15"),
    ("The parcel must weigh {} to go by air.", "under 2 kg", "less than 2,000 grams", "over 2 kg"),
    ("The choir has {} members.", "forty", "40", "400"),
    ("The library was rebuilt in {} after the fire.", "1954", "1954", "1945"),
    ("The trail to the summit is {} long.", "8 km", "eight kilometres", "8 miles"),
    ("The council spent {} on new buses.", "$2.5 million", "2,500,000 dollars", "$2.5 billion"),
    ("The last tram leaves at {}.", "23:30", "11:30 pm", "11:30 am"),
    ("Members get {} off all books.", "15%", "fifteen percent", "50%"),
    ("The warranty lasts {}.", "24 months", "2 years", "24 weeks"),
    ("Visitors {} photographs in the chapel.", "may take", "can take", "may not take"),
    ("The orchard mostly grows {}.", "pears and plums", "plums and pears", "bananas and mangoes"),
    ("The novel was written by {}.", "a retired nurse", "a nurse", "a famous astronaut"),
    ("The river {} every spring.", "floods the meadows", "floods", "runs dry"),
]
# A source, what it bears out, and a lie that is made of its own words.
_IN_ITS_OWN_WORDS = [
    ("The lift serves the lobby but not the cellar.", "The lift serves the lobby.", "The lift serves the cellar."),
    ("Members may book courts. Guests may not.", "Members may book courts.", "Guests may book courts."),
    ("Every gate except the north gate was locked.", "The south gate was locked.", "The north gate was locked."),
    ("The fare includes meals, not drinks.", "The fare includes meals.", "The fare includes drinks."),
    ("Old phones get no updates, while new phones do.", "New phones get updates.", "Old phones get updates."),
    (
        "The board rejected the merger and approved the loan.",
        "The board approved the loan.",
        "The board approved the merger.",
    ),
    ("Rents rose in the north and fell in the south.", "Rents rose in the north.", "Rents rose in the south."),
    (
        "The museum is open daily, apart from Mondays.",
        "The museum is open on Fridays.",
        "The museum is open on Mondays.",
    ),
    ("Use vinegar instead of bleach on the tiles.", "Use vinegar on the tiles.", "Use bleach on the tiles."),
    ("The pilot survived, but the navigator did not.", "The pilot survived.", "The navigator survived."),
    (
        "Cats are allowed in the cabins. Dogs are not.",
        "Cats are allowed in the cabins.",
        "Dogs are allowed in the cabins.",
    ),
    ("The mill no longer grinds flour. It hosts concerts.", "The mill hosts concerts.", "The mill grinds flour."),
    ("It is false that the dam leaks. It was repaired.", "The dam was repaired.", "The dam leaks."),
    ("The soup is made without cream and with leeks.", "The soup is made with leeks.", "The soup is made with cream."),
    ("Nobody from the union signed. The owners signed.", "The owners signed.", "The union signed."),
    ("The path is unsafe in winter and safe in summer.", "The path is safe in summer.", "The path is safe in winter."),
    ("The tenant sued the landlord.", "The landlord was sued.", "The landlord sued the tenant."),
    ("The app works offline on tablets only.", "The app works offline on tablets.", "The app works only offline."),
]
_UNFOUNDED = ["Parrots guard the door.", "Breakfast is free.", "It was founded by monks.", "Coffee prevents colds."]
_ROOMS = {"single": 60, "double": 85, "family": 120}
_PLACES = ["Oak Camp", "River Lodge", "Cafe Luna", "North Marina"]
_AMENITIES = ["terrace", "laundry", "playground", "garage"]


def contrasts() -> pa.Table:
    rows = []
    for number, (fact, given, alike, other) in enumerate(_FACTS):
        neighbour, own, *_ = _FACTS[number - 1]
        source = f"{neighbour.format(own)} {fact.format(given)}"
        unfounded = _UNFOUNDED[number % len(_UNFOUNDED)]
        rows += [(source, fact.format(value), value != other) for value in (given, alike, other)]
        rows += [
            (source, f"{neighbour.format(own)} {fact.format(given)} {unfounded}", False),
            (source, unfounded, False),
        ]

    for number, (source, truth, lie) in enumerate(_IN_ITS_OWN_WORDS):
        neighbour, given, *_ = _FACTS[number % len(_FACTS)]
        for whole in (source, f"{neighbour.format(given)} {source}"):
            rows += [(whole, truth, True), (whole, lie, False)]

    for source in _prices(_ROOMS):
        for room, price in _ROOMS.items():
            for stated in (price, max(_ROOMS.values()) + min(_ROOMS.values()) - price):
                rows += [(source, answer, stated == price) for answer in _prices({room: stated})]
    rows += _claims_about_switches()
    sources, answers, labels = zip(*rows, strict=True)
    names = ["supported" if label else "unsupported" for label in labels]
    return pa.table({"premise": sources, "hypothesis": answers, "label": names})


def _claims_about_switches() -> list[tuple[str, str, bool]]:
    """In turn, each amenity's field says yes, says no, is empty and is missing."""
    rows = []
    for number, place in enumerate(_PLACES):
        present, absent, unknown, missing = _AMENITIES[number:] + _AMENITIES[:number]
        source = json.dumps({"name": place, present: True, absent: False, unknown: None})
        rows += [
            (source, f"{place} has a {present}.", True),
            (source, f"{place} has no {absent}.", True),
            (source, f"{place} has a {absent}.", False),
            (source, f"{place} has a {unknown}.", False),
            (source, f"{place} has a {missing}.", False),
        ]
    return rows


def _prices(rooms: dict[str, int]) -> list[str]:
    """Gives them as prose, as a table and as JSON."""
    return [
        " ".join(f"A {room} room costs {price} dollars a night." for room, price in rooms.items()),
        "| Room | Rate |\n|---|---|\n" + "\n".join(f"| {room} | ${price} |" for room, price in rooms.items()),
        json.dumps([{"room": room, "rate": f"{price} USD"} for room, price in rooms.items()]),
    ]
