"""The table of objects being followed, and the arithmetic on its rows.

Lengths are in pixels of the first frame; the constants are in seconds and object sizes.
"""

import numpy as np

from cac_edge.tracking.matching import assign, near_pairs
from cac_edge.tracking.table import Table

SURE_SCORE = 0.8  # One sighting is then enough.
DARTING_SCORE = 0.6
CONFIRM_SECONDS = 0.2
CONFIRM_HITS = 5  # For a fast object and a fast camera.
SETTLE_SECONDS = 1.5  # An object seen for this long stays counted when it vanishes from view.
ARRIVE_SECONDS = 3  # Seen for this long in one visit, it counts whatever its earlier record.
COUNT_ABOVE, WITHDRAW_BELOW = 0.5, 0.45  # The share of its time in view in which it was seen.
SHOW_ABOVE, HIDE_BELOW = 0.6, 0.3  # The same, over the last `PRESENCE_SECONDS`.
PRESENCE_SECONDS = 1.5
HIDE_AFTER_SECONDS, HIDE_PARKED_SECONDS = 0.6, 1.2
PARKED_SECONDS = 1
FORGET_MOVING_SECONDS, FORGET_STILL_SECONDS = 1.5, 5
PLACE_SECONDS = 1
WANDER_SECONDS, MOVING_SIZES = 2, 0.6
REACH_SIZES, YOUNG_REACH_SIZES, MOST_REACH_SIZES = 0.45, 2, 4
SAME_GUESS_SIZES = 0.05
EDGE_WEIGHT = 0.25  # An object cut by the frame's edge is easily mistaken and misplaced.
LONGEST_LOOK = 0.5  # A frame stands for this long at most, so that an outage is no evidence.


def table(lines: int, zones: int) -> Table:
    pair = (np.float32, 2)
    columns = [
        ("id", np.int64),
        ("label", np.int32),
        ("mistaken", np.int32),  # How much more often it has lately passed for another target.
        ("score", np.float32),
        ("position", *pair),
        ("sides", *pair),
        ("to_place", *pair),  # From there to its mean place on the ground,
        ("placed", np.float32),  # and the seconds of sightings behind that.
        ("velocity", *pair),  # Over the ground.
        ("drift", *pair),  # Across the frame.
        ("wander", *pair),  # How far it has lately moved over the ground.
        ("hits", np.int32),
        ("seen", np.float32),  # Seconds,
        ("watched", np.float32),  # out of these in view.
        ("visit", np.float32),  # Seconds seen since it last came into view.
        ("overlooked", np.float32),  # Seconds that earlier passes had its place in view.
        ("unseen", np.float32),  # Seconds since it was last seen.
        ("presence", np.float32),
        ("born", np.float64),
        ("last", np.float64),
        ("counted", bool),
        ("shown", bool),
        ("side", np.int8, lines),  # Of each line, where it was last clear of it.
        ("over", np.int8, lines),  # Where it is now.
        ("through", bool, lines),  # Whether it got there between the line's ends.
        ("arriving", bool, lines),  # Whether it has been far off since it last crossed.
        ("trail", *pair),  # Where the lines last saw it,
        ("stride", *pair),  # the step that took it there,
        ("shake", np.float32),  # and how far it has lately gone to and fro.
        ("within", bool, zones),
    ]
    return Table.of(columns)


def refit(tracks: Table, empty: Table, kept_lines: dict[int, int]) -> Table:
    """Copies with the columns of `empty`, and the state of the lines that went from old to new."""
    rows = empty.zeros(len(tracks))
    for name in rows.names:
        if name in ("side", "over", "through", "arriving"):
            rows[name][:, [*kept_lines.values()]] = tracks[name][:, [*kept_lines]]
        elif name != "within":
            rows[name] = tracks[name]
    return rows


def lengths(steps: np.ndarray) -> np.ndarray:
    """Several times faster than `np.hypot`."""
    across, down = steps[..., 0], steps[..., 1]
    return np.sqrt(across * across + down * down)


def sizes(tracks: Table) -> np.ndarray:
    return np.sqrt(np.multiply(*tracks["sides"].T))


def is_moving(tracks: Table) -> np.ndarray:
    return lengths(tracks["wander"]) > MOVING_SIZES * sizes(tracks)


def places(tracks: Table) -> np.ndarray:
    return tracks["position"] + tracks["to_place"]


def as_last_seen(tracks: Table) -> Table:
    """Copies, taken back along the way that they have coasted."""
    tracks = tracks.copy()
    tracks["position"] -= tracks["velocity"] * tracks["unseen"][:, None]
    return tracks


def associate(
    tracks: Table, guesses: np.ndarray, found: Table, outside: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the tracks, and of what was found, that are the same objects.

    A track has two guesses: that it keeps its motion over the ground, or across the frame. They
    differ when a belt, and not what lies round it, starts or stops passing for the ground.
    """
    size, waited = sizes(tracks), tracks["unseen"] + step
    moving, speed = is_moving(tracks), lengths(tracks["velocity"]) / size
    doubt = np.where(tracks["hits"] < 3, max(14 * step, YOUNG_REACH_SIZES), 0.8 * step**0.5)
    doubt = doubt + moving * (0.5 + 1.0 * speed) * waited
    # One that was plain to see and has vanished has darted off.
    doubt += (tracks["presence"] * tracks["score"] > DARTING_SCORE) * (0.4 + 3 * tracks["unseen"])
    reach = size * np.minimum(REACH_SIZES + doubt, MOST_REACH_SIZES)
    reach = np.where(outside & ~moving, 0.35 * size, reach)
    twice = np.flatnonzero(lengths(guesses[1] - guesses[0]) > SAME_GUESS_SIZES * size)
    owners, starts = np.append(np.arange(len(tracks)), twice), [guesses[0], guesses[1, twice]]
    rows, columns, distances = near_pairs(np.concatenate(starts), found["position"], reach[owners])
    second_guess, rows = rows >= len(tracks), owners[rows]
    # Near ones are preferred however far a track may reach, and so are tracks with a good record.
    costs = 0.45 * (distances / reach[rows]) ** 2 + 0.25 * np.tanh(distances / size[rows])
    costs += (
        0.03 * second_guess + 0.1 * ~tracks["counted"][rows] + 0.1 * (tracks["unseen"] > 0)[rows]
    )
    costs += 0.2 * outside[rows]
    # An object may pass for another target in a frame, but only right where it was.
    other = tracks["label"][rows] != found["label"][columns]
    usable = ~other | (distances < 0.3 * size[rows])
    return assign(rows[usable], columns[usable], (costs + 0.3 * other)[usable])


def correct(
    tracks: Table,
    found: Table,
    guess: np.ndarray,
    carried: np.ndarray,
    whole: np.ndarray,
    step: float,
) -> Table:
    """The tracks, having been found, and `whole` if clear of the frame's edge.

    `carried` is where the ground alone would have taken them.
    """
    miss = found["position"] - guess
    surprise = (lengths(miss) / sizes(tracks) / 0.5).clip(0, 1)[:, None] ** 2
    hits = tracks["hits"][:, None] + 1.0
    # A young track has a least-squares line; an old one is calm until it is surprised.
    pull = np.maximum((4 * hits - 2) / (hits * (hits + 1)), 0.55 + 0.4 * surprise)
    turn = np.maximum(6 / (hits * (hits + 1)), min(0.08 + 2 * step, 0.5) + 0.4 * surprise)
    position, waited = guess + pull * miss, (tracks["unseen"] + step)[:, None]
    # Only motion that was foreseen is believed, and not a hop to a neighbour or at the edge.
    foreseen, moved = guess - carried, position - carried
    believed = ((moved * foreseen).sum(axis=1) / (moved**2).sum(axis=1).clip(1e-6) * 1.5).clip(0, 1)
    fading = np.where(whole, np.exp(-step / WANDER_SECONDS), 1)[:, None]
    tracks["wander"] = tracks["wander"] * fading + moved * (believed * whole)[:, None]
    _place(tracks, found["position"] - position, carried - position, whole, step)
    tracks["velocity"] = (guess - carried) / step + turn * miss / waited
    tracks["drift"] = tracks["velocity"] + (carried - tracks["position"]) / step
    tracks["position"] = position
    other = tracks["label"] != found["label"]
    tracks["mistaken"] = (tracks["mistaken"] + 2 * other - 1).clip(0)
    outvoted = tracks["mistaken"] > hits[:, 0].clip(max=50) / 3
    tracks["label"][outvoted], tracks["mistaken"][outvoted] = found["label"][outvoted], 0
    tracks["sides"] += (found["sides"] - tracks["sides"]) * 0.25
    tracks["score"] += (found["score"] - tracks["score"]) / hits[:, 0].clip(max=8)
    return tracks


def _place(
    tracks: Table, seen: np.ndarray, carried: np.ndarray, whole: np.ndarray, step: float
) -> None:
    """Average the sightings, since the frame's edge drags an object's centre along with it."""
    weight = step * np.where(whole, 1, EDGE_WEIGHT**2)
    tracks["placed"] = (tracks["placed"] + weight).clip(max=np.maximum(PLACE_SECONDS, weight))
    before = carried + tracks["to_place"]
    mean = before + (seen - before) * (weight / tracks["placed"])[:, None]
    stayed = ~is_moving(tracks) & (lengths(mean) < sizes(tracks))
    tracks["to_place"], tracks["placed"] = mean * stayed[:, None], tracks["placed"] * stayed


def weigh(tracks: Table, hit: np.ndarray, clearly: np.ndarray, step: float) -> None:
    """Add one frame's evidence, as far as each track is `clearly` in view, from 0 to 1.

    A moving object that is missed may be hidden or gone, so that says nothing against it.
    """
    look = min(step, LONGEST_LOOK)
    weight = look * np.where(hit, np.maximum(clearly, EDGE_WEIGHT), clearly * ~is_moving(tracks))
    tracks["hits"] += hit
    tracks["seen"] += hit * weight
    tracks["visit"] += hit * weight
    tracks["watched"] += weight
    tracks["unseen"] = np.where(hit, 0, tracks["unseen"] + look)
    rate = weight / tracks["watched"].clip(1e-6, PRESENCE_SECONDS)
    tracks["presence"] += (hit - tracks["presence"]) * rate


def share_seen(tracks: Table) -> np.ndarray:
    doubted = ~is_moving(tracks) & (tracks["score"] < SURE_SCORE)
    return tracks["seen"] / (tracks["watched"] + doubted * tracks["overlooked"]).clip(1e-6)


def stays_counted(tracks: Table) -> np.ndarray:
    return (tracks["seen"] >= SETTLE_SECONDS) | (share_seen(tracks) >= WITHDRAW_BELOW)


def judge(tracks: Table, first_frame: bool, registered: bool) -> None:
    """Decide what counts and what shows.

    With the way lost, a new track may be an old object, so only time confirms it.
    """
    share, lately = share_seen(tracks), (tracks["presence"] > SHOW_ABOVE) & (tracks["unseen"] == 0)
    confirmed = (tracks["seen"] >= CONFIRM_SECONDS - 1e-4) & (tracks["hits"] > 1)
    darting = is_moving(tracks) & (tracks["hits"] >= CONFIRM_HITS)
    confirmed |= (((tracks["score"] >= SURE_SCORE) | darting) & registered) | first_frame
    stays = tracks["counted"] & stays_counted(tracks)
    arrived = lately & (tracks["visit"] >= ARRIVE_SECONDS)
    tracks["counted"] = stays | (confirmed & (share >= COUNT_ABOVE)) | arrived
    parked = (tracks["seen"] >= PARKED_SECONDS) & ~is_moving(tracks)
    gone = tracks["unseen"] > np.where(parked, HIDE_PARKED_SECONDS, HIDE_AFTER_SECONDS)
    tracks["presence"][gone] = tracks["presence"][gone].clip(max=SHOW_ABOVE - 0.05)
    stays = tracks["shown"] & ~gone & (tracks["presence"] > HIDE_BELOW)
    tracks["shown"] = stays | (confirmed & lately)


def is_forgotten(tracks: Table) -> np.ndarray:
    patience = np.where(is_moving(tracks), FORGET_MOVING_SECONDS, FORGET_STILL_SECONDS)
    return tracks["unseen"] > np.where(tracks["hits"] < 3, 2 * CONFIRM_SECONDS, patience)


def merge(tracks: Table, earlier: Table) -> Table:
    """The tracks, as the objects that they turned out to be."""
    for column in ("hits", "seen", "watched"):
        tracks[column] += earlier[column]
    for column in ("id", "label", "born", "overlooked"):
        tracks[column] = earlier[column]
    tracks["counted"] |= earlier["counted"]
    return tracks
