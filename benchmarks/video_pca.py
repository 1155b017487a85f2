"""The published kind of hot spot detector: T-mode PCA, a Hotelling T² map, and k-means on that map.

Pixels are the observations and frames the variables. A layer in control has two clusters of T², the
background and the melted track. When the elbow rule asks for a third, the highest cluster is the alarm.
"""

import math

import numpy as np

MOST_CLUSTERS = 8
UPDATE_EVERY = 2  # frames
SAME_PLACE_PX = 8


def alarms(frames: np.ndarray, window: int = 60, explained: float = 0.5) -> list[tuple[float, float, int]]:
    """As (x, y, frame): the peak of T² in each frame with a third cluster, unless it has not moved."""
    flat = frames.reshape(len(frames), -1)
    found, previous = [], None
    for frame in range(7, len(frames), UPDATE_EVERY):
        t_squared = _t_squared(flat[max(0, frame + 1 - window) : frame + 1].astype(np.float32), explained)
        peak = None
        if _clusters(t_squared) > 2:
            peak = divmod(int(t_squared.argmax()), frames.shape[2])[::-1]
            if previous is None or math.dist(peak, previous) > SAME_PLACE_PX:
                found.append((*peak, frame))
        previous = peak
    return found


def _t_squared(frames: np.ndarray, explained: float) -> np.ndarray:
    centred = frames - frames.mean(axis=1, keepdims=True)
    variances, loadings = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    kept = np.searchsorted(np.cumsum(variances[::-1]), explained * variances.sum()) + 1
    scores = (loadings[:, -kept:] / np.sqrt(variances[-kept:] + 1e-9)).T @ centred
    return (scores**2).sum(axis=0)


def _clusters(values: np.ndarray) -> int:
    """Lloyd's k-means on sorted values for each k; the elbow is the k farthest below the chord."""
    values = np.sort(values).astype(float)
    totals = np.r_[0, np.cumsum(values)]
    within = []
    for k in range(1, MOST_CLUSTERS + 1):
        centres = np.linspace(values[0], values[-1], 2 * k + 1)[1::2]
        for _ in range(15):
            edges = np.r_[0, np.searchsorted(values, (centres[1:] + centres[:-1]) / 2), len(values)]
            sizes = np.diff(edges)
            centres = np.where(sizes, np.diff(totals[edges]) / np.maximum(sizes, 1), centres)
        within.append(values @ values - sizes @ centres**2)
    return int(np.argmax(np.linspace(within[0], within[-1], MOST_CLUSTERS) - within)) + 1
