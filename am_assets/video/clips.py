"""A short, small film of one place, however long it is watched."""

from io import BytesIO

import cv2
import numpy as np

MAX_PICTURES = 48
SIDE_PX = 64


class Clip:
    def __init__(self, box: tuple[slice, slice], black: float, white: float) -> None:
        self._box, self._black, self._gain = box, black, 255 / (white - black)
        self._every = 1
        self._pictures: list[np.ndarray] = []
        self.frames: list[int] = []
        self.strip = b""  # once finished: the pictures one below the other, as a JPEG

    def add(self, index: int, frame: np.ndarray) -> None:
        if self.frames and index < self.frames[-1] + self._every:
            return
        crop = frame[self._box]
        if (scale := SIDE_PX / max(crop.shape)) < 1:
            crop = cv2.resize(crop, [max(1, round(side * scale)) for side in crop.shape[::-1]])
        self._pictures.append(
            cv2.addWeighted(crop, self._gain, crop, 0, -self._black * self._gain, dtype=cv2.CV_8U)
        )
        self.frames.append(index)
        if len(self.frames) > MAX_PICTURES:
            self._every *= 2
            self._pictures, self.frames = self._pictures[::2], self.frames[::2]

    def finish(self) -> None:
        self.strip = cv2.imencode(".jpg", np.vstack(self._pictures))[1].tobytes()
        self._pictures = []


def animated(strip: bytes, frames: list[int]) -> bytes:
    """A stored strip as a looping WebP, with each picture's frame number on it."""
    from PIL import Image

    pictures = []
    for picture, frame in zip(
        np.split(np.asarray(Image.open(BytesIO(strip))), len(frames)), frames, strict=True
    ):
        scale = 4 * SIDE_PX / max(picture.shape)
        large = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        framed = cv2.copyMakeBorder(large, 0, 22, 0, 0, cv2.BORDER_CONSTANT, value=(0,))
        cv2.putText(framed, f"frame {frame}", (4, len(framed) - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,))
        pictures.append(Image.fromarray(framed))
    film = BytesIO()
    pictures[0].save(film, "WEBP", save_all=True, append_images=pictures[1:], duration=150, loop=0, method=0)
    return film.getvalue()
