"""OpenCV's sample clips, from Debian's package, as a model's input."""

import gzip
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from workloads import cached

CLIPS = ("vtest.avi", "cup.mp4", "box.mp4", "Megamind.avi")


def unpack(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "-qq", "download", "opencv-doc"], cwd=scratch, check=True)
        subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
        folder.mkdir(exist_ok=True)
        for name in CLIPS:
            source = next(Path(scratch).rglob(f"{name}*"))
            data = source.read_bytes()
            (folder / name).write_bytes(gzip.decompress(data) if source.suffix == ".gz" else data)


def read_clip(cache: Path, name: str, side: int, letterbox: bool) -> NDArray[np.uint8]:
    """Square RGB frames in NCHW order, padded as YOLOX pads them or else cropped."""
    scale = f"scale={side}:{side}:flags=bilinear:force_original_aspect_ratio="
    fit = (
        f"decrease,format=rgb24,pad={side}:{side}:0:0:0x727272"
        if letterbox
        else f"increase,format=rgb24,crop={side}:{side}"
    )
    path = cached(cache / "clips", unpack) / name
    command = ["ffmpeg", "-nostdin", "-v", "fatal", "-i", str(path), "-vf", scale + fit]
    raw = subprocess.check_output([*command, "-vsync", "passthrough", "-f", "rawvideo", "-"])
    return np.frombuffer(raw, np.uint8).reshape(-1, side, side, 3).transpose(0, 3, 1, 2)
