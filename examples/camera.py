"""A camera loop: 30 frames a second, each to be answered within 5 ms of its capture.

The frames are generated, from the demo's images. With OpenCV, take `capture.read()` in their place.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import leeway


def camera(frames: int) -> Iterator[tuple[NDArray[np.uint8], float]]:
    """Gives BGR frames of 644x476, each with the time of its capture."""
    start = time.monotonic()
    for number, image in enumerate(leeway.demo.images()[:frames, 0]):
        grey = np.pad(image.repeat(17, 0).repeat(17, 1), ((0, 0), (84, 84)))
        frame, captured = np.dstack([grey] * 3), start + (number + 1) / 30
        time.sleep(max(captured - time.monotonic(), 0))
        yield frame, captured


def main() -> None:
    names = leeway.demo.classes()
    session = leeway.InferenceSession(
        leeway.demo.MODEL, leeway.demo.CONFIGS, threads=1, max_loss=3, miss_rate=0.02
    )
    for frame, captured in camera(60):
        try:
            result = session.run_frames(frame, bgr=True, due=captured + 0.005, refuse_stale=True)
        except leeway.StaleError as cause:
            print(f"dropped: {cause}")
            continue
        report = result.report
        print(
            f"{names[result[0].argmax()]:15} by {report.config}, "
            f"expected loss {report.expected_loss:.2f}, {report.late_ms:+.2f} ms late"
        )
    print(session.metrics())


if __name__ == "__main__":
    main()
