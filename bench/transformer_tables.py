"""Transformers at batch 1, against each peer with its own quantiser."""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from engines import PEERS, Engine, Floats, Setup, create, footprint, import_openvino
from stopwatch import fastest, speedup, time_in_turn
from tables import milliseconds, print_table
from workloads import DEVIATION, MEAN, Workloads, cached, quantise_statically

MODELS = ("vit_base", "dinov2_small", "detr", "minilm", "whisper_encoder")
FP32_PEERS = [f"{peer} fp32" for peer in PEERS]
REDUCED_PEERS = ["openvino default", *(f"{peer} int8" for peer in PEERS)]
CALIBRATION_SAMPLES = 4
MOST_CONVOLUTIONS_OF_A_STEM = 2


def samples_of(workloads: Workloads, model: str) -> Floats:
    if model == "vit_base":
        return workloads.images(model).pixels
    if model == "dinov2_small":
        return workloads.images("resnet18").pixels[::10]
    if model == "detr":
        return np.ascontiguousarray((workloads.resized(640, 480)[:16] / 255 - MEAN) / DEVIATION)
    samples: Floats = np.load(
        workloads.exported("tokens" if model == "minilm" else "speech", ".npy")
    )
    return samples


def exact_setup(workloads: Workloads, model: str, samples: Floats, threads: int) -> Setup:
    shape = samples[:1].shape
    others: dict[str, dict[str, tuple[int, tuple[int, ...]]]] = {
        "detr": {"pixel_mask": (1, (1, *shape[2:]))},
        "minilm": {"attention_mask": (1, shape), "token_type_ids": (0, shape)},
    }
    path, dtype = str(workloads.exported(model)), str(samples.dtype)
    return Setup("leeway", path, shape, threads, dtype=dtype, others=others.get(model, {}))


def quantise_for_onnxruntime(setup: Setup, samples: Floats, to: Path) -> None:
    """As it advises: MatMuls dynamically, and the convolutions of a backbone statically."""
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    model, options = Path(setup.model), {"per_channel": True, "reduce_range": True}
    graph = onnx.load(model).graph
    if sum(node.op_type == "Conv" for node in graph.node) > MOST_CONVOLUTIONS_OF_A_STEM:
        name, others = graph.input[0].name, setup.other_feeds()
        feeds = [{name: x[None], **others} for x in samples[-CALIBRATION_SAMPLES:]]
        quantise_statically(model, to, feeds, op_types_to_quantize=["Conv", "Relu", "MaxPool"])
        model = to
    quantization.quantize_dynamic(model, to, op_types_to_quantize=["MatMul"], **options)


def quantise_for_openvino(setup: Setup, samples: Floats, to: Path) -> None:
    os.environ["NNCF_CI"] = "1"  # turns its usage statistics off
    openvino = import_openvino()
    import nncf

    nncf.disable_logging()
    model = openvino.Core().read_model(setup.model)
    name, others = model.inputs[0].any_name, setup.other_feeds()
    model.reshape({name: list(setup.shape), **{key: list(x.shape) for key, x in others.items()}})
    feeds = [{name: x[None], **others} for x in samples[-CALIBRATION_SAMPLES:]]
    quantised = nncf.quantize(
        model, nncf.Dataset(feeds), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(feeds)
    )
    to.mkdir()
    openvino.save_model(quantised, to / "model.xml", compress_to_fp16=False)


def peer_setups(workloads: Workloads, model: str, threads: int) -> dict[str, Setup]:
    samples = samples_of(workloads, model)
    exact = exact_setup(workloads, model, samples, threads)
    dynamic, static = (workloads.cache / f"{model}.{kind}" for kind in ("dynamic.onnx", "nncf"))
    cached(dynamic, lambda to: quantise_for_onnxruntime(exact, samples, to))
    cached(static, lambda to: quantise_for_openvino(exact, samples, to))
    return {
        **{f"{peer} fp32": replace(exact, engine=peer) for peer in PEERS},
        "openvino default": replace(exact, engine="openvino", precision="default"),
        "onnxruntime int8": replace(exact, engine="onnxruntime", model=str(dynamic)),
        "openvino int8": replace(
            exact, engine="openvino", model=str(static / "model.xml"), precision="default"
        ),
    }


def speed_row(workloads: Workloads, model: str, threads: int, seconds: float) -> list[str]:
    print(f"timing {model}", file=sys.stderr, flush=True)
    samples = samples_of(workloads, model)
    exact = exact_setup(workloads, model, samples, threads)
    setups = {name: replace(exact, precision=name) for name in ("fp32", "int8")}
    setups |= peer_setups(workloads, model, threads)
    engines = {name: create(setup) for name, setup in setups.items()}
    times = time_in_turn(engines, [x[None] for x in samples[:8]], seconds, threads)
    in_fp32, reduced = fastest(times, FP32_PEERS), fastest(times, REDUCED_PEERS)
    ours, theirs = (footprint(setups[name]) for name in ("fp32", "onnxruntime fp32"))
    return [
        model,
        *milliseconds(times, ["fp32", *FP32_PEERS]),
        f"**{speedup(times, 'fp32', in_fp32):.2f}x**",
        *milliseconds(times, ["int8", *REDUCED_PEERS[1:]]),
        f"**{speedup(times, 'int8', reduced):.2f}x**",
        f"{ours.load_seconds:.2f} / {theirs.load_seconds:.2f}",
        f"{ours.peak_mib:.0f} / {theirs.peak_mib:.0f}",
    ]


def print_speeds(workloads: Workloads, models: Sequence[str], threads: int, seconds: float) -> None:
    header = (
        *("Model", "Leeway", "ONNX Runtime", "OpenVINO", "Exact against the faster"),
        *("Leeway int8", "ONNX Runtime int8", "OpenVINO int8", "int8 against the fastest"),
        *("Load, s", "Peak MiB"),
    )
    print_table("Transformers", header, [speed_row(workloads, m, threads, seconds) for m in models])


def loss_row(workloads: Workloads, model: str, threads: int) -> list[str]:
    samples = samples_of(workloads, model)
    exact = exact_setup(workloads, model, samples, threads)
    peers = peer_setups(workloads, model, threads)
    setups = [replace(exact, precision=name) for name in ("fp32", "int16", "int8")]
    setups += [peers[f"{peer} int8"] for peer in PEERS]

    def run_all(engine: Engine) -> Floats:
        return np.concatenate([engine(x[None]) for x in samples])

    best, *others = (run_all(create(setup)) for setup in setups)
    cells = []
    for y in others:
        norms = np.linalg.norm(y, axis=-1) * np.linalg.norm(best, axis=-1)
        cells.append(f"{np.mean((y * best).sum(-1) / norms):.4f}")
        if model == "vit_base":
            labels = workloads.images(model).labels
            lost = np.mean(best.argmax(1) == labels) - np.mean(y.argmax(1) == labels)
            cells[-1] += f" ({100 * lost:.1f})"
    return [model, *cells]


def print_losses(workloads: Workloads, models: Sequence[str], threads: int) -> None:
    header = "Model", "int16", "int8", "ONNX Runtime int8", "OpenVINO int8"
    rows = [loss_row(workloads, model, threads) for model in models]
    print_table("The mean cosine with the exact output, and points lost", header, rows)
