"""The GPU benchmark's models and pictures, for a machine that may have no network.

gpu_models.py FOLDER    downloads the classifiers' weights into it, as halves
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors.numpy import load_file, save_file

import networks
from workloads import DEVIATION, MEAN, Images, Workloads, cached

Builder = Callable[[networks.Weights | None], onnx.ModelProto]
CLASSIFIERS: dict[str, tuple[str, Builder]] = {
    "resnet50": (
        "timm/resnet50.a1_in1k",
        lambda state: networks.resnet(state) if state else networks.seeded_resnet50(),
    ),
    "mobilenet_v2": ("timm/mobilenetv2_100.ra_in1k", networks.mobilenet_v2),
    "vit_small": ("timm/vit_small_patch16_224.augreg_in21k_ft_in1k", networks.vit_small),
}
MODELS = ("resnet50", "mobilenet_v2", "yolox_nano", "vit_small")


def with_free_batch(model: onnx.ModelProto) -> onnx.ModelProto:
    """For a model that was exported at batch 1, and whose reshapes keep the first axis."""
    graph = model.graph
    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for constant in graph.initializer:
        if constant.name in shapes:
            shape = np.array([0, *numpy_helper.to_array(constant)[1:]])
            constant.CopyFrom(numpy_helper.from_array(shape, constant.name))
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "N"
    del graph.value_info[:]
    return model


@dataclass(frozen=True)
class GpuModels:
    workloads: Workloads
    weights: Path

    def is_trained(self, name: str) -> bool:
        """Without its file of weights, a classifier gets seeded ones, which serve for timing."""
        return name not in CLASSIFIERS or (self.weights / f"{name}.safetensors").exists()

    def _build(self, name: str) -> onnx.ModelProto:
        if name not in CLASSIFIERS:
            return with_free_batch(onnx.load(self.workloads.model(name)))
        halves = load_file(self.weights / f"{name}.safetensors") if self.is_trained(name) else {}
        return CLASSIFIERS[name][1]({key: x.astype(np.float32) for key, x in halves.items()})

    def model(self, name: str) -> Path:
        path = self.workloads.cache / f"{name}-{'trained' if self.is_trained(name) else 'seeded'}"
        return cached(path.with_suffix(".onnx"), lambda to: onnx.save(self._build(name), to))

    def images(self, name: str) -> Images:
        if name not in CLASSIFIERS:
            pixels = np.ascontiguousarray(self.workloads.resized(416, 416, 128)[:, ::-1])
            return Images(pixels, np.zeros(0, np.int64), pixels)
        images = self.workloads.images("resnet50")
        if name == "vit_small":  # it takes pixels from -1 to 1
            images.pixels[...] = 2 * (images.pixels * DEVIATION + MEAN) - 1
        return images


def download(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    folder.mkdir(parents=True, exist_ok=True)
    for name, (repository, _) in CLASSIFIERS.items():
        state = load_file(hf_hub_download(repository, "model.safetensors"))
        halves = {key: x.astype(np.float16) if x.ndim > 1 else x for key, x in state.items()}
        save_file(halves, folder / f"{name}.safetensors")


if __name__ == "__main__":
    download(Path(sys.argv[1]))
