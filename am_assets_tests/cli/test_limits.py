"""Files whose headers promise more than the limits are refused before any memory is set aside for them."""

import resource
import struct

import numpy as np
import pytest
import tifffile

from am_assets_tests.support import am


def sparse(path, header, size):
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size)


def triangles(path):
    sparse(path, bytes(80) + struct.pack("<I", 60_000_000), 50 * 60_000_000)


def ply_points(path):
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex 300000000\n{properties}end_header\n"
    sparse(path, header.encode(), 12 * 300_000_000)


def frames(path):
    tifffile.imwrite(path, shape=(2, 40_000, 40_000), dtype=np.uint8, photometric="minisblack")


def weld_rows(path):
    path.write_text("C,Mn,UTS\n" + "0.07,1.2,560\n" * 3_000_000)


@pytest.mark.parametrize(
    ("name", "write", "arguments"),
    [
        ("big.stl", triangles, "part --print p --design big.stl"),
        ("big.ply", ply_points, "part --print p --design {design} --scan big.ply"),
        ("big.tif", frames, "video big.tif --print p"),
        ("big.csv", weld_rows, "welds big.csv"),
    ],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, tutorial_files, name, write, arguments):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, 1_500_000_000))

    write(tmp_path / name)
    words = [word.format(design=tutorial_files / "design.stl") for word in arguments.split()]
    message = am("add", *words, lake="lake", status=2, cwd=tmp_path, preexec_fn=cap_memory).stderr
    assert name in message and "limit" in message
    assert not (tmp_path / "lake").exists()
