"""A Fashion-MNIST classifier, with a tuned front and 2,000 test images. See its CREDITS."""

from __future__ import annotations

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(__file__).with_name("share") / "examples" / "fashion"
MODEL = FOLDER / "model.onnx"
CONFIGS = FOLDER.parents[1] / "configs" / "fashion.txt"


def _read(name: str, header_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(
        gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header_bytes
    )


def images() -> NDArray[np.uint8]:
    return _read("images.idx.gz", 16).reshape(-1, 1, 28, 28)


def labels() -> NDArray[np.uint8]:
    return _read("labels.idx.gz", 8)


def classes() -> list[str]:
    return (FOLDER / "classes.txt").read_text().splitlines()
