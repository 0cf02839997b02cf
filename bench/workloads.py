"""The models and images of the benchmark, made once and kept in a cache folder."""

import logging
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import networks
from engines import Floats

CALIBRATION_IMAGES = 64
PER_CHANNEL_OPSET = 13


@dataclass(frozen=True)
class Images:
    pixels: Floats
    labels: NDArray[np.int64]
    calibration: Floats  # for the peers' quantiser


def timm_weights(name: str) -> networks.Weights:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return dict(load_file(hf_hub_download(f"timm/{name}", "model.safetensors")))


BUILDERS: dict[str, Callable[[], onnx.ModelProto]] = {
    "vgg16": networks.vgg16,
    "resnet18": lambda: networks.resnet(timm_weights("resnet18.a1_in1k")),
    "resnet50": lambda: networks.resnet(timm_weights("resnet50.a1_in1k")),
    "mobilenet_v2": lambda: networks.mobilenet_v2(timm_weights("mobilenetv2_100.ra_in1k")),
}
IMAGENET_MODELS = ("resnet18", "resnet50", "mobilenet_v2", "vit_base")
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[
    ..., None, None
]
SEEDED_MODELS = ("vgg16", "yolo11n")
DETECTOR_PICTURES = 32


def cached(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        partial = path.with_name(f"partial-{path.name}")
        write(partial)
        partial.rename(path)
    return path


def quantise_statically(model: Path, to: Path, feeds: list[dict[str, Any]], **options: Any) -> None:
    from onnxruntime import quantization

    remaining = iter(feeds)

    class Reader:
        def get_next(self) -> dict[str, Any] | None:
            return next(remaining, None)

    logging.disable(logging.WARNING)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        model,
        to,
        Reader(),
        per_channel=True,
        reduce_range=True,
        activation_type=unsigned,
        **options,
    )


@dataclass(frozen=True)
class Workloads:
    data: Path
    cache: Path

    def model(self, name: str) -> Path:
        if name == "yolox_nano":
            return self.data / "models" / "yolox_nano_coco.onnx"
        if name in ("yolo11n", "vit_base"):
            return self.exported(name)
        if name not in BUILDERS:
            return self.data / "models" / f"{name}_cifar10.onnx"
        return cached(self.cache / f"{name}.onnx", lambda path: onnx.save(BUILDERS[name](), path))

    def exported(self, name: str, suffix: str = ".onnx") -> Path:
        """One of export_models.py's, which needs 6 GB of packages the first time."""

        def export(to: Path) -> None:
            bench, python = (
                Path(__file__).parent,
                self.cache.parent / "exporters" / "bin" / "python",
            )
            if not python.exists():
                subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
            requirements = bench / "export-requirements.txt"
            subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
            script, pictures = bench / "export_models.py", self.data / "imagenet"
            subprocess.run([python, script, name, to, pictures], check=True, stdout=sys.stderr)

        return cached(self.cache / f"{name}{suffix}", export)

    def images(self, model: str) -> Images:
        if model == "yolox_nano":
            return self._unlabelled(self.resized(416, 416)[:, ::-1])
        if model == "yolo11n":
            return self._unlabelled(self.resized(640, 640) / np.float32(255))
        if model in IMAGENET_MODELS:
            listing = (self.data / "imagenet" / "labels.txt").read_text().split()
            pixels = np.load(
                cached(self.cache / "imagenet.npy", lambda to: self._convert(listing[::2], to))
            )
            if model == "vit_base":  # it takes pixels from -1 to 1
                pixels = 2 * (pixels * DEVIATION + MEAN) - 1
            return Images(pixels, np.array(listing[1::2], np.int64), pixels[:CALIBRATION_IMAGES])
        test, labels, tune = (
            np.load(self.data / "cifar10" / f"{part}.npy")
            for part in ("test_x", "test_y", "tune_x")
        )
        calibration = tune[:CALIBRATION_IMAGES].astype(np.float32)
        return Images(test.astype(np.float32), labels, calibration)

    def tuning_and_test_images(self, model: str) -> tuple[Images, Images]:
        """The two have no image in common."""
        test = self.images(model)
        if model == "yolox_nano":
            test = replace(test, pixels=np.ascontiguousarray(self.resized(416, 416, 500)[:, ::-1]))
        elif model not in IMAGENET_MODELS:
            pixels, labels = (np.load(self.data / "cifar10" / f"tune_{part}.npy") for part in "xy")
            return replace(test, pixels=pixels, labels=labels), test
        known, unseen = (
            Images(test.pixels[i::2], test.labels[i::2], test.calibration) for i in (0, 1)
        )
        return known, unseen

    def resized(self, width: int, height: int, count: int = 2 * DETECTOR_PICTURES) -> Floats:
        from PIL import Image

        paths = sorted((self.data / "imagenet").glob("*.jpg"))[-count:]
        rgb = [Image.open(path).convert("RGB").resize((width, height)) for path in paths]
        return np.array(rgb, np.float32).transpose(0, 3, 1, 2)

    @staticmethod
    def _unlabelled(pixels: Floats) -> Images:
        calibration, test = np.split(np.ascontiguousarray(pixels), 2)
        return Images(test, np.zeros(0, np.int64), calibration)

    def _convert(self, pictures: list[str], to: Path) -> None:
        from PIL import Image

        folder = self.data / "imagenet"
        rgb = np.stack([np.asarray(Image.open(folder / name).convert("RGB")) for name in pictures])
        normal = (rgb.transpose(0, 3, 1, 2) / 255 - MEAN) / DEVIATION
        np.save(to, np.ascontiguousarray(normal, np.float32))

    def quantised_model(self, name: str) -> Path:
        """For the peers: static int8, with 7-bit weights so that no AVX2 sum saturates."""
        return cached(self.cache / f"{name}.int8.onnx", lambda path: self._quantise(name, path))

    def _quantise(self, name: str, to: Path) -> None:
        from onnxruntime import quantization

        prepared = to.with_suffix(".prepared")
        model = onnx.load(self.model(name))
        if model.opset_import[0].version < PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
        onnx.save(model, prepared, format="protobuf")
        quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        port = onnx.load(prepared, format="protobuf").graph.input[0].name
        quantise_statically(prepared, to, [{port: x[None]} for x in self.images(name).calibration])
        prepared.unlink()
