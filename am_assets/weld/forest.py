"""Extra trees, kept as plain arrays: they load without pickles and without scikit-learn."""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np

TREES = 100
MAX_LEAVES = 2000  # about; holds the size of the files and the time to predict


@dataclass(frozen=True)
class Forest:
    roots: np.ndarray
    feature: np.ndarray  # negative in a leaf
    value: np.ndarray  # the threshold, or a leaf's prediction
    right: np.ndarray  # the left child is the next node

    def predict(self, x: np.ndarray) -> np.ndarray:
        return _walk(np.ascontiguousarray(x, np.float32), self.roots, self.feature, self.value, self.right)


def fit(x: np.ndarray, y: np.ndarray, seed: int) -> Forest:
    from sklearn.ensemble import ExtraTreesRegressor

    leaf = 1 + len(x) // MAX_LEAVES
    fitted = ExtraTreesRegressor(TREES, max_features=0.3, min_samples_leaf=leaf, random_state=seed).fit(x, y)
    return flatten([estimator.tree_ for estimator in fitted.estimators_])


def flatten(trees: list) -> Forest:
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    return Forest(
        roots,
        np.concatenate([tree.feature for tree in trees]).astype(np.int8),
        np.concatenate([np.where(tree.feature < 0, tree.value[:, 0, 0], tree.threshold) for tree in trees]),
        np.concatenate([t.children_right + root for t, root in zip(trees, roots, strict=True)]).astype(
            np.int32
        ),
    )


@numba.njit(cache=True)
def _walk(
    x: np.ndarray, roots: np.ndarray, feature: np.ndarray, value: np.ndarray, right: np.ndarray
) -> np.ndarray:
    total = np.zeros(len(x))
    for start in range(0, len(x), 1024):  # one tree and one block of rows fit in the cache
        for root in roots:
            for row in range(start, min(start + 1024, len(x))):
                node = root
                while feature[node] >= 0:
                    node = node + 1 if x[row, feature[node]] <= value[node] else right[node]
                total[row] += value[node]
    return total / len(roots)
