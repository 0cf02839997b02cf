"""Exports one deployed model, or its inputs, with its makers' own tools.

    export_models.py NAME TO PICTURES

It runs in an environment of its own, since it needs PyTorch.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from PIL import Image

CANDIDATES = 100  # boxes of a picture that pass the score threshold, as in a busy street


def read_pictures(folder: Path, count: int, side: int) -> torch.Tensor:
    paths = sorted(folder.glob("*.jpg"))[-count:]
    pixels = np.stack(
        [np.asarray(Image.open(p).convert("RGB").resize((side, side))) for p in paths]
    )
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).float() / 255


def seed_detector(network: torch.nn.Module, pictures: torch.Tensor) -> None:
    """Untrained, its activations die away and it finds nothing. So fit its norms and biases."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            # Nearly linear, a deep untrained network amplifies neither contrast nor rounding.
            torch.nn.init.constant_(layer.weight, 0.3)
            torch.nn.init.constant_(layer.bias, 1)
    head = network.model[-1]
    branches = [*head.cv3, *getattr(head, "one2one_cv3", [])]
    logits: list[torch.Tensor] = []
    for branch in branches:
        branch[-1].bias.data.zero_()
        branch[-1].weight.data -= branch[-1].weight.data.mean(1, keepdim=True)
        branch[-1].weight.data *= 4
    hooks = [b.register_forward_hook(lambda _, __, out: logits.append(out)) for b in branches]
    with torch.no_grad():
        network.train()(pictures)
    for branch, hook, scores in zip(branches, hooks, logits, strict=True):
        hook.remove()
        least = scores.amax(1).flatten(1).topk(CANDIDATES // len(head.cv3)).values[:, -1].median()
        branch[-1].bias.data += float(torch.logit(torch.tensor(0.25)) - least)
    network.eval()


def yolo(architecture: str, to: Path, pictures: Path, **options: object) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=folder)
        from ultralytics import YOLO

        torch.manual_seed(0)
        model = YOLO(f"{architecture}.yaml")
        seed_detector(model.model, read_pictures(pictures, 8, 640))
        os.chdir(folder)
        shutil.move(model.export(format="onnx", imgsz=640, **options), to)


def export(
    model: torch.nn.Module,
    example: dict[str, torch.Tensor],
    outputs: list[str],
    to: Path,
    free: str,
) -> None:
    """One of Hugging Face's models. `free` names the inputs' free axes: "N", or also "HW"."""

    class Outputs(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            result = self.model(**dict(zip(example, inputs, strict=True)))
            return tuple(result[name] for name in outputs)

    axes = {
        name: dict(zip((0, x.dim() - 2, x.dim() - 1), free, strict=False))
        for name, x in example.items()
    }
    torch.onnx.export(
        Outputs().eval(),
        tuple(example.values()),
        to,
        input_names=list(example),
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def detr(to: Path, pictures: Path) -> None:
    from transformers import DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    mask = torch.ones(1, 640, 640, dtype=torch.int64)
    example = {"pixel_values": read_pictures(pictures, 1, 640), "pixel_mask": mask}
    export(model, example, ["logits", "pred_boxes"], to, "NHW")


def vit_base(to: Path, pictures: Path) -> None:
    from transformers import ViTForImageClassification

    model = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(model, {"pixel_values": read_pictures(pictures, 1, 224)}, ["logits"], to, "N")


def dinov2_small(to: Path, pictures: Path) -> None:
    from transformers import Dinov2Model

    model = Dinov2Model.from_pretrained("facebook/dinov2-small")
    example = {"pixel_values": read_pictures(pictures, 1, 224)}
    export(model, example, ["last_hidden_state"], to, "N")


def whisper_encoder(to: Path, pictures: Path) -> None:
    from transformers import WhisperModel

    model = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    export(model, {"input_features": torch.zeros(1, 80, 3000)}, ["last_hidden_state"], to, "N")


def minilm(to: Path, pictures: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), to)


def passages(count: int, words: int) -> list[str]:
    """English prose: the licences that Debian and its kin keep on every machine."""
    names = "GPL-3", "Apache-2.0", "GFDL-1.3"
    text = " ".join(Path("/usr/share/common-licenses", n).read_text() for n in names).split()
    step = len(text) // count
    return [" ".join(text[i * step : i * step + words]) for i in range(count)]


def tokens(to: Path, pictures: Path) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ids = tokenizer(passages(32, 160), max_length=128, truncation=True)["input_ids"]
    np.save(to, np.array(ids, np.int64))


def speech(to: Path, pictures: Path) -> None:
    """Whisper's features of 30 s of synthetic speech."""
    from transformers import WhisperFeatureExtractor

    sounds = []
    for text in passages(8, 80):
        wav = subprocess.check_output(["espeak-ng", "--stdout", text])
        sound = np.frombuffer(wav[44:], np.int16) / 32768
        sounds.append(np.interp(np.arange(0, len(sound), 22050 / 16000), range(len(sound)), sound))
    np.save(to, WhisperFeatureExtractor()(sounds, sampling_rate=16000)["input_features"])


def packaged(package: str, pattern: str, to: Path, pictures: Path) -> None:
    """The file that its makers' own package ships."""
    shutil.copyfile(min(Path(str(files(package))).rglob(pattern)), to)


EXPORTS: dict[str, Callable[[Path, Path], None]] = {
    "yolo11n": partial(yolo, "yolo11n"),
    "yolo11n-nms": partial(yolo, "yolo11n", nms=True),
    "yolo11n-seg": partial(yolo, "yolo11n-seg", nms=True),
    "yolo11n-pose": partial(yolo, "yolo11n-pose", nms=True),
    "yolo26n": partial(yolo, "yolo26n", nms=False),
    "detr": detr,
    "vit_base": vit_base,
    "dinov2_small": dinov2_small,
    "whisper_encoder": whisper_encoder,
    "minilm": minilm,
    "tokens": tokens,
    "speech": speech,
    "silero-vad": partial(packaged, "silero_vad", "silero_vad.onnx"),
    "ocr-reader": partial(packaged, "rapidocr_onnxruntime", "*_rec_*.onnx"),
}

if __name__ == "__main__":
    EXPORTS[sys.argv[1]](*(Path(path).resolve() for path in sys.argv[2:]))
