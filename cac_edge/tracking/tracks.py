"""The table of objects being followed, and the arithmetic on its rows.

Lengths are in pixels of the first frame; the constants are in seconds and object sizes.
"""

import numpy as np

from cac_edge.tracking.matching import assign, near_pairs

SURE_SCORE = 0.8  # One sighting is then enough.
CONFIRM_SECONDS = 0.2
SETTLE_SECONDS = 1.5  # An object seen for this long is never withdrawn.
COUNT_ABOVE, WITHDRAW_BELOW = 0.5, 0.4  # The share of its frames in which it was seen.
SHOW_ABOVE, HIDE_BELOW = 0.6, 0.3  # The same, over the last `PRESENCE_SECONDS`.
PRESENCE_SECONDS = 1.5
HIDE_AFTER_SECONDS = 0.6
FORGET_MOVING_SECONDS, FORGET_STILL_SECONDS = 1.5, 5
WANDER_SECONDS, MOVING_SIZES = 2, 0.6
REACH_SIZES, MOST_REACH_SIZES = 0.6, 2.5
LONGEST_LOOK = 0.5  # A frame stands for this long at most, so that an outage is no evidence.


def table(rows: int, lines: int, zones: int) -> np.ndarray:
    pair = (np.float32, 2)
    columns = [
        ("id", np.int64),
        ("label", np.int16),
        ("mistaken", np.int16),  # How much more often it has lately passed for another target.
        ("score", np.float32),
        ("position", *pair),
        ("sides", *pair),
        ("velocity", *pair),  # Over the ground.
        ("drift", *pair),  # Across the frame.
        ("wander", *pair),  # How far it has lately moved over the ground.
        ("hits", np.int32),
        ("looks", np.int32),  # Frames that had it in view.
        ("seen", np.float32),  # Seconds.
        ("unseen", np.float32),  # Seconds in view since it was last seen.
        ("presence", np.float32),
        ("born", np.float64),
        ("last", np.float64),
        ("counted", bool),
        ("shown", bool),
        ("side", np.int8, (lines,)),  # Of each line, where it was last clear of it.
        ("over", np.int8, (lines,)),  # Where it is now.
        ("through", bool, (lines,)),  # Whether it got there between the line's ends.
        ("trail", *pair),  # Where the lines last saw it.
        ("within", bool, (zones,)),
    ]
    return np.zeros(rows, columns)


def sizes(tracks: np.ndarray) -> np.ndarray:
    return np.sqrt(tracks["sides"].prod(axis=1))


def is_moving(tracks: np.ndarray) -> np.ndarray:
    return np.hypot(*tracks["wander"].T) > MOVING_SIZES * sizes(tracks)


def associate(
    tracks: np.ndarray, guesses: np.ndarray, found: np.ndarray, outside: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the tracks, and of what was found, that are the same objects.

    A track has two guesses: that it keeps its motion over the ground, or across the frame. They
    differ when a belt, and not what lies round it, starts or stops passing for the ground.
    """
    size, waited = sizes(tracks), tracks["unseen"] + step
    speed = np.hypot(*tracks["velocity"].T) / size
    doubt = np.where(tracks["hits"] < 3, 14 * step, 0.8 * step**0.5)
    doubt = doubt + is_moving(tracks) * (0.5 + 1.0 * speed) * waited
    reach = size * np.minimum(REACH_SIZES + doubt, MOST_REACH_SIZES)
    reach = np.where(outside & ~is_moving(tracks), 0.35 * size, reach)
    rows, columns, distances = near_pairs(guesses.reshape(-1, 2), found["position"], np.tile(reach, 2))
    second_guess, rows = np.divmod(rows, max(len(tracks), 1))
    # Near ones are preferred however far a track may reach, and so are tracks with a good record.
    costs = 0.45 * (distances / reach[rows]) ** 2 + 0.25 * np.tanh(distances / size[rows])
    costs += 0.03 * second_guess + 0.1 * ~tracks["counted"][rows] + 0.1 * (tracks["unseen"] > 0)[rows]
    costs += 0.2 * outside[rows]
    # An object may pass for another target in a frame, but only right where it was.
    other = tracks["label"][rows] != found["label"][columns]
    usable = ~other | (distances < 0.3 * size[rows])
    return assign(rows[usable], columns[usable], (costs + 0.3 * other)[usable])


def correct(
    tracks: np.ndarray, found: np.ndarray, guess: np.ndarray, carried: np.ndarray, step: float
) -> np.ndarray:
    """The tracks, having been found. `carried` is where the ground alone would have taken them."""
    miss = found["position"] - guess
    surprise = (np.hypot(*miss.T) / sizes(tracks) / 0.5).clip(0, 1)[:, None] ** 2
    hits = tracks["hits"][:, None] + 1.0
    # A young track has a least-squares line; an old one is calm until it is surprised.
    pull = np.maximum((4 * hits - 2) / (hits * (hits + 1)), 0.55 + 0.4 * surprise)
    turn = np.maximum(6 / (hits * (hits + 1)), min(0.08 + 2 * step, 0.5) + 0.4 * surprise)
    position, waited = guess + pull * miss, (tracks["unseen"] + step)[:, None]
    tracks["velocity"] = (guess - carried) / step + turn * miss / waited
    tracks["drift"] = tracks["velocity"] + (carried - tracks["position"]) / step
    tracks["wander"] = tracks["wander"] * np.exp(-step / WANDER_SECONDS) + position - carried
    tracks["position"] = position
    other = tracks["label"] != found["label"]
    tracks["mistaken"] = (tracks["mistaken"] + 2 * other - 1).clip(0)
    outvoted = tracks["mistaken"] > hits[:, 0].clip(max=50) / 3
    tracks["label"][outvoted], tracks["mistaken"][outvoted] = found["label"][outvoted], 0
    tracks["sides"] += (found["sides"] - tracks["sides"]) * 0.25
    tracks["score"] += (found["score"] - tracks["score"]) / hits[:, 0].clip(max=8)
    return tracks


def weigh(tracks: np.ndarray, hit: np.ndarray, in_view: np.ndarray, step: float, time: float) -> None:
    """Add one frame's evidence. A moving object that is missed may be hidden, or gone."""
    look = min(step, LONGEST_LOOK)
    tracks["hits"] += hit
    tracks["looks"] += hit | (in_view & ~is_moving(tracks))
    tracks["seen"] += hit * look
    tracks["unseen"] = np.where(hit, 0, tracks["unseen"] + look)
    tracks["last"][hit] = time
    rate = np.maximum(1 / tracks["looks"].clip(1), look / PRESENCE_SECONDS)
    tracks["presence"] += (hit - tracks["presence"]) * rate * (hit | in_view)


def stays_counted(tracks: np.ndarray) -> np.ndarray:
    often = tracks["hits"] >= WITHDRAW_BELOW * tracks["looks"]
    return np.asarray(tracks["counted"] & (often | (tracks["seen"] >= SETTLE_SECONDS)))


def judge(tracks: np.ndarray, hurried: np.ndarray, registered: bool) -> None:
    """Decide what counts and what shows. The hurried have no time to be confirmed.

    With the way lost, a new track may be an old object, so only time confirms it.
    """
    share = tracks["hits"] / tracks["looks"].clip(1)
    lasted = (tracks["seen"] >= CONFIRM_SECONDS - 1e-4) & (tracks["hits"] > 1)
    confirmed = lasted | (((tracks["score"] >= SURE_SCORE) | hurried) & registered)
    lately = (tracks["presence"] > SHOW_ABOVE) & (tracks["unseen"] == 0)
    settled = tracks["seen"] >= SETTLE_SECONDS
    earned = confirmed & ((share >= COUNT_ABOVE) | (settled & lately))
    tracks["counted"] = stays_counted(tracks) | earned
    gone = tracks["unseen"] > HIDE_AFTER_SECONDS
    tracks["presence"][gone] = tracks["presence"][gone].clip(max=SHOW_ABOVE - 0.05)
    stays = tracks["shown"] & ~gone & (tracks["presence"] > HIDE_BELOW)
    tracks["shown"] = stays | (tracks["counted"] & lately)


def is_forgotten(tracks: np.ndarray) -> np.ndarray:
    patience = np.where(is_moving(tracks), FORGET_MOVING_SECONDS, FORGET_STILL_SECONDS)
    return tracks["unseen"] > np.where(tracks["hits"] < 3, 2 * CONFIRM_SECONDS, patience)


def merge(tracks: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The tracks, as the objects that they turned out to be."""
    for column in ("hits", "looks", "seen"):
        tracks[column] += earlier[column]
    for column in ("id", "label", "born"):
        tracks[column] = earlier[column]
    tracks["counted"] |= earlier["counted"]
    return tracks
