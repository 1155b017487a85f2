"""Fills the cells that sparkles hid, by Gibbs sampling. Each imputer changes a block's values in place."""

from collections.abc import Iterable

import numpy as np
from numba import njit

from am_assets.video.cells import IMPUTED, OBSERVED, Block

_BURN_IN, _KEPT = 4, 12  # sweeps
_TRAINING_CELLS = 8000
_NOISE = 2**14  # standard normal draws, used in turn


class SpaceTimeImputer:
    """A cell is normal about a linear blend of its neighbours in space and time, fitted on observed cells.

    Gives the posterior mean. A single draw would double the squared error of every interval that it enters.
    """

    def __init__(self, mask: np.ndarray, top_level: int, random: np.random.Generator) -> None:
        self._neighbours = _neighbours(mask)
        self._top_level, self._random = top_level, random

    def fill(self, block: Block) -> None:
        values, states = block.values, block.states
        frames, pixels = np.divmod(np.flatnonzero(states[1:-1] == IMPUTED), states.shape[1])
        if not len(frames):
            return
        frames += 1
        values[frames, pixels] = (values[frames - 1, pixels] / 2 + values[frames + 1, pixels] / 2).round()
        weights, noise_sd = self._fit(block, frames)
        noise = noise_sd * self._random.standard_normal(_NOISE)
        _gibbs(values, frames, pixels, self._neighbours, weights, noise, self._top_level)

    def _fit(self, block: Block, missing_in: np.ndarray) -> tuple[np.ndarray, float]:
        """On the frames that have sparkles, where the light changes as it does around the missing cells."""
        frames = self._random.choice(missing_in, _TRAINING_CELLS)
        pixels = self._random.integers(block.values.shape[1], size=_TRAINING_CELLS)
        is_seen = (block.states[frames, pixels] == OBSERVED) & (self._neighbours[pixels, 0] != pixels)
        frames, pixels = frames[is_seen], pixels[is_seen]
        if len(frames) < 100:
            return np.array([0, 0, 1.0, 0, 0, 0]), 0.0
        predictors, seen = (
            _predictors(block.values, frames, pixels, self._neighbours),
            block.values[frames, pixels],
        )
        weights = np.linalg.lstsq(predictors, seen, rcond=1e-6)[0]
        if (excess := weights[0] + weights[1] - 0.99) > 0:  # the field would have no proper distribution
            weights[[0, 3]] += [-excess, excess]
        return weights, float(np.std(seen - predictors @ weights))


def _neighbours(mask: np.ndarray) -> np.ndarray:
    """Four side and four diagonal neighbours of each pixel. At an edge, another takes the missing one's place."""
    y, x = np.nonzero(mask)
    number = np.full((mask.shape[0] + 2, mask.shape[1] + 2), -1, np.int32)
    number[y + 1, x + 1] = np.arange(len(x))
    offsets = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)]
    found = np.column_stack([number[y + 1 + dy, x + 1 + dx] for dy, dx in offsets])
    found = np.where(found < 0, found[:, np.arange(8) ^ 1], found)  # the opposite one
    for fallback in (found[:, :4].max(axis=1), found.max(axis=1), np.arange(len(x), dtype=np.int32)):
        found = np.where(found < 0, fallback[:, None], found)
    return np.ascontiguousarray(found)


@njit(cache=True, nogil=True)
def _predictors(
    values: np.ndarray, frames: np.ndarray, pixels: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """Means of: sides and diagonals now; the pixel, its sides and its diagonals one frame either side; and 1."""
    rows = np.zeros((len(frames), 6))
    for cell in range(len(frames)):
        frame, pixel = frames[cell], pixels[cell]
        for k in range(8):
            other = neighbours[pixel, k]
            rows[cell, k // 4] += values[frame, other] / 4
            rows[cell, 3 + k // 4] += values[frame - 1, other] / 8 + values[frame + 1, other] / 8
        rows[cell, 2] = values[frame - 1, pixel] / 2 + values[frame + 1, pixel] / 2
        rows[cell, 5] = 1
    return rows


@njit(cache=True, nogil=True, fastmath=True)
def _gibbs(
    values: np.ndarray,
    frames: np.ndarray,
    pixels: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
    top_level: int,
) -> None:
    current = np.empty(values.shape[1])
    side, diagonal = weights[0] / 4, weights[1] / 4
    start = turn = 0
    while start < len(frames):
        frame, end = frames[start], start
        while end < len(frames) and frames[end] == frame:
            end += 1
        missing = pixels[start:end]
        rows = _predictors(values, frames[start:end], missing, neighbours)
        fixed, total = np.zeros(len(missing)), np.zeros(len(missing))
        for cell in range(len(missing)):
            for k in range(2, 6):
                fixed[cell] += rows[cell, k] * weights[k]
            for other in neighbours[missing[cell]]:
                current[other] = values[frame, other]
        for sweep in range(_BURN_IN + _KEPT):
            for cell in range(len(missing)):
                pixel = missing[cell]
                sides = diagonals = 0.0
                for k in range(4):
                    sides += current[neighbours[pixel, k]]
                    diagonals += current[neighbours[pixel, 4 + k]]
                mean = fixed[cell] + side * sides + diagonal * diagonals
                turn += 1
                current[pixel] = min(max(mean + noise[turn % _NOISE], 0.0), top_level)
                total[cell] += mean if sweep >= _BURN_IN else 0.0
        for cell in range(len(missing)):
            values[frame, missing[cell]] = min(max(total[cell] / _KEPT, 0.0), top_level) + 0.5
        start = end


class IidImputer:
    """The study's model: V_pf ~ N(μ_p, σ_p²), μ_p ~ N(μ0_p, τ²). Gives one draw, within the sensor's range."""

    def __init__(self, layer: Iterable[Block], top_level: int, random: np.random.Generator) -> None:
        self._top_level, self._random = top_level, random
        sums: np.ndarray = np.zeros((3, 1))
        for block in layer:
            is_seen = block.states[1:-1] == OBSERVED
            seen = np.where(is_seen, block.values[1:-1], 0.0)
            sums = sums + np.array([is_seen.sum(axis=0), seen.sum(axis=0), np.einsum("fp,fp->p", seen, seen)])
        self._count, total, squares = sums
        count = np.maximum(self._count, 1)
        self._mean = total / count
        rounding = 1 / 12  # no grey level is known better than this
        self._variance = np.maximum((squares - total * self._mean) / np.maximum(count - 1, 1), rounding)
        self._between = max(float(self._mean.var()), rounding)

    def fill(self, block: Block) -> None:
        from scipy.special import ndtr, ndtri

        frames, pixels = np.nonzero(block.states[1:-1] == IMPUTED)
        gaps = np.bincount(pixels, minlength=len(self._mean))
        precision = (self._count + gaps) / self._variance + 1 / self._between
        level, sd = self._mean, np.sqrt(self._variance[pixels])
        for _ in range(_BURN_IN):
            low, high = ndtr(-level[pixels] / sd), ndtr((self._top_level - level[pixels]) / sd)
            draws = (level[pixels] + sd * ndtri(self._random.uniform(low, high))).clip(0, self._top_level)
            pull = np.bincount(pixels, draws - self._mean[pixels], len(level)) / self._variance
            level = self._random.normal(self._mean + pull / precision, precision**-0.5)
        block.values[frames + 1, pixels] = draws.round()
