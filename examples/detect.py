"""A detector's camera loop, which draws the boxes and the tiles that were recomputed.

    detect.py yolox_nano.onnx INPUT OUTPUT [CONFIGS DEADLINE_MS]

INPUT is whatever ffmpeg reads, such as a video file or /dev/video0, and OUTPUT a video file. It
needs Pillow and ffmpeg.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

import leeway

SIZE, TILE = (416, 416), 16
FRAMES = leeway.Frames(fit="letterbox", fill=114, filter="linear", model_takes_bgr=True)


def camera(source: str) -> Iterator[Image.Image]:
    command = ["ffmpeg", "-nostdin", "-v", "error", "-i", source, "-f", "image2pipe", "-c:v", "ppm"]
    with subprocess.Popen([*command, "-pix_fmt", "rgb24", "-"], stdout=subprocess.PIPE) as decoder:
        assert decoder.stdout
        while decoder.stdout.readline():  # "P6", the size, "255", and then the pixels
            width, height = map(int, decoder.stdout.readline().split())
            decoder.stdout.readline()
            yield Image.frombytes("RGB", (width, height), decoder.stdout.read(3 * width * height))


def draw(frame: Image.Image, result: leeway.Outputs, to_frame: leeway.FrameMapping) -> None:
    pen, report = ImageDraw.Draw(frame, "RGBA"), result.report
    for row, column in np.argwhere(report.tiles) if report.tiles is not None else []:
        corners = TILE * np.array([column, row, column + 1, row + 1])
        pen.rectangle((to_frame(corners) - [0, 0, 1, 1]).tolist(), fill=(0, 114, 178, 80))
    for box in leeway.find_boxes(result, "yolox", SIZE):
        pen.rectangle(to_frame(box.corners).tolist(), outline=(255, 200, 0), width=2)
    caption = f"{report.config}: {report.recomputed_share:.0%} of the tiles, {report.ms:.1f} ms"
    pen.text((8, frame.height - 26), caption, font_size=18, stroke_width=2, stroke_fill="black")


def main(model: str, source: str, output: str, configs: str = "", deadline_ms: str = "0") -> None:
    session = leeway.InferenceSession(
        model, configs or None, frames=FRAMES, sequence=True, deadline_ms=float(deadline_ms)
    )
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-n",
        "-f",
        "image2pipe",
        "-c:v",
        "ppm",
        "-i",
        "-",
        "-q:v",
        "3",
        output,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
        assert encoder.stdin
        for frame in camera(source):
            pixels = np.asarray(frame)
            draw(frame, session.run_frames(pixels), FRAMES.mapping(session.model, pixels))
            frame.save(encoder.stdin, "PPM")
    print(f"The median frame took {session.statistics().median_ms:.1f} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
