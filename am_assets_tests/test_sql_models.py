"""The shipped SQL models, on rows whose answers are known."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from am_assets.lake.paths import Lake
from am_assets.project import graph_of


@pytest.fixture
def answer(tmp_path):
    graph = graph_of(Lake(tmp_path))

    def answer(model, columns, **given):
        connection = duckdb.connect()
        for name in graph.maker(model).upstream:
            rows = [{"is_simulated": False, **row} for row in given.get(name, [])]
            connection.register(name, pa.Table.from_pylist(rows, graph.tables[name].schema))
        return connection.sql(graph.tables[model].query).select(columns).fetchall()

    return answer


def layer(print_id, verdict, number=1):
    return {
        "print_id": print_id,
        "layer": number,
        "verdict": verdict,
        "hot_spot_count": int(verdict == "hot"),
    }


def test_only_what_was_measured_and_found_good_is_good(answer):
    found = answer(
        "print_quality",
        "print_id, verdict, video_verdict, scan_verdict",
        layer_summary=[
            *(layer(name, "clean") for name in ("clean", "cut", "half", "typo", "warped")),
            *(layer(name, "not measured", 2) for name in ("dark", "half")),
            layer("hot", "hot"),
        ],
        part_designs=[{"print_id": name} for name in ("design", "misfit", "scanned", "warped")],
        part_tolerance=[
            {"print_id": "scanned", "is_in_tolerance": True},
            {"print_id": "warped", "is_in_tolerance": False},
        ],
        failed_inputs=[
            {"print_id": "cut", "pipeline": "video", "asset": "raw_frames"},
            {"print_id": "misfit", "pipeline": "shape", "asset": "scan_alignment"},
            {"print_id": "typo"},
            {"pipeline": "weld"},
        ],
    )
    assert sorted(found[:2]) == [
        ("hot", "bad", "hot spots", "not measured"),
        ("warped", "bad", "good", "out of tolerance"),
    ]
    assert found[2:] == [
        ("cut", "failed", "failed", "not measured"),
        ("misfit", "failed", "not measured", "failed"),
        ("typo", "failed", "failed", "failed"),
        ("half", "partly measured", "partly measured", "not measured"),
        ("dark", "not measured", "not measured", "not measured"),
        ("design", "not measured", "not measured", "not measured"),
        ("clean", "good", "good", "not measured"),
        ("scanned", "good", "not measured", "good"),
    ]


def test_an_unread_layer_ranks_above_a_clean_one(answer):
    found = answer(
        "layers_by_risk",
        "layer",
        layer_summary=[layer("p", "clean", 1), layer("p", "hot", 2), layer("p", "hot", 3)],
        hot_spots=[{"print_id": "p", "layer": n, "severity": s} for n, s in ((2, 3), (3, 2), (3, 2))],
        failed_inputs=[{"print_id": "p", "layer": 4}, {"print_id": "p", "layer": 1}],
    )
    assert found == [(3,), (2,), (4,), (1,)]


def test_drift_is_a_prediction_limit_over_prints_in_natural_order(answer):
    means = np.random.default_rng(0).normal(0, 0.01, 40) + np.linspace(0, 1, 40) ** 4 / 8
    found = answer(
        "process_drift",
        "print_id, is_drifting",
        part_designs=[{"print_id": f"p{n}", "design_id": "d", "is_compensated": False} for n in range(40)],
        part_tolerance=[
            {"print_id": f"p{n}", "process": "x", "mean_mm": m, "rms_mm": 1} for n, m in enumerate(means)
        ],
    )

    def is_outside(first, value):
        reach = stats.t.ppf(0.995, len(first) - 1) * first.std(ddof=1) * np.sqrt(1 + 1 / len(first))
        return abs(value - first.mean()) > reach

    assert found == [
        (f"p{n}", is_outside(means[: min(n, 10)], means[n]) if n >= 5 else None) for n in range(40)
    ]
    assert {flag for _, flag in found} == {None, True, False}


def test_the_leaderboard_ranks_only_models_scored_on_the_same_data(answer):
    def scores(protocol, **errors):
        return [
            {"target": "uts", "protocol": protocol, "model": name, "rmse": e} for name, e in errors.items()
        ]

    found = answer(
        "model_leaderboard",
        "protocol, model, rank, baseline_rmse",
        weld_scores=scores("deposit", served=3, mean=9),
        weld_supervised_models=scores("deposit", ridge=2, served=1),
    )
    assert found == [
        ("deposit", "served", 1, 9),
        ("deposit", "mean", 2, 9),
        ("study: deposit", "served", 1, None),
        ("study: deposit", "ridge", 2, None),
    ]
