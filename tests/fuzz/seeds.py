"""Fills the working folder with a folder of valid files for each fuzz target."""

import gzip
import json
import os
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
from onnx import parser
from PIL import Image
from safetensors.numpy import save

from control_flow import BRANCHES, SCAN, SWAPPING, WHILE
from graphs import Graph, RandomNetwork

ROOT = Path(__file__).parents[2]
EXACT = ["conv fp32 1 relu fp32 1", "conv fp32 1", "group_conv fp32 1", "mul fp32 1"]


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def net():
    g = Graph(x=["N", 3, 8, 8])
    stem = g.op("Relu", g.op("Conv", "x", g.floats(16, 3, 3, 3), pads=[1] * 4))
    y = g.op("Add", stem, g.op("Conv", stem, g.floats(16, 16, 3, 3), pads=[1] * 4))
    y = g.op("GlobalAveragePool", g.op("Conv", y, g.floats(16, 1, 3, 3), group=16))
    return g.model(g.op("Gemm", g.op("Flatten", y), g.floats(16, 4))).SerializeToString()


def rare_operators():
    """Each in a model of its own, so that damage to one does not hide the others."""
    shape = ["N", 4, 4, 6]
    makers = [
        lambda g: g.op("Resize", "x", "", "", [3, 9], axes=[2, 3], mode="cubic", antialias=1),
        lambda g: g.op("Resize", "x", "", np.float32([1, 1, 2, 0.5]), nearest_mode="ceil"),
        lambda g: g.op(
            "ConvTranspose",
            "x",
            g.floats(4, 1, 3, 2),
            g.floats(2),
            group=2,
            strides=[2, 3],
            dilations=[2, 1],
            output_padding=[1, 0],
            pads=[1, 0, 0, 1],
        ),
        lambda g: g.op("ConvTranspose", "x", g.floats(4, 1, 2, 2), output_shape=[4, 6]),
        lambda g: g.op(
            "Conv",
            "x",
            g.floats(2, 2, 2, 3),
            group=2,
            strides=[1, 2],
            dilations=[2, 1],
            pads=[1, 0, 2, 1],
        ),
        lambda g: g.op(
            "AveragePool",
            "x",
            kernel_shape=[3, 2],
            strides=[2, 2],
            pads=[1] * 4,
            ceil_mode=1,
            count_include_pad=1,
            dilations=[1, 2],
        ),
        lambda g: g.op(
            "DepthToSpace", g.op("SpaceToDepth", "x", blocksize=2), blocksize=2, mode="CRD"
        ),
        lambda g: g.op("GroupNormalization", "x", g.floats(2), g.floats(2), num_groups=2),
        lambda g: g.op("LayerNormalization", g.op("LRN", "x", size=3), g.floats(6), axis=-1),
        lambda g: g.op("Tile", g.op("Split", "x", [1, 3], axis=1, outputs=2)[1], [1, 2, 1, 1]),
        lambda g: g.op("Gather", "x", g.op("Mod", g.op("Range", 0, 9, 2), 4), axis=2),
        lambda g: g.op("Squeeze", g.op("Unsqueeze", g.op("ReduceL2", "x", [1]), [4]), [1]),
        lambda g: g.op(
            "Add", g.op("ConstantOfShape", g.op("Shape", "x", start=1)), g.op("Clip", "x", 0.0, 6.0)
        ),
        lambda g: g.op(
            "Expand",
            "x",
            g.op(
                "Where",
                g.op("Equal", [1, 4, -1, 6], -1),
                1,
                g.op("Cast", g.op("Constant", value_floats=[1.0]), to=7),
            ),
        ),
        lambda g: g.op(
            "Gemm", g.op("Flatten", "x", axis=3), g.floats(2, 6), g.floats(2), transB=1, alpha=0.5
        ),
    ]
    for make in makers:
        g = Graph(19, x=shape)
        yield g.model(make(g))


def composite_operators():
    def best(g, axis):
        return g.op("ArgMax", "x", axis=axis)

    def sequence(g):
        return g.op("Reshape", "x", [4, -1, 6])

    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    makers = [
        lambda g: g.op("Einsum", "x", g.floats(6, 3), "x", equation="...iij,jk,...lmj->...km"),
        lambda g: g.op(
            "ScatterElements",
            "x",
            best(g, 3),
            g.op("GatherElements", "x", best(g, 3), axis=3),
            axis=3,
            reduction="add",
        ),
        lambda g: g.op("ScatterND", "x", [[0, 1]], g.op("GatherND", "x", [[0, 2]])),
        lambda g: g.op("MaxUnpool", *g.op("MaxPool", "x", outputs=2, **window), **window),
        lambda g: g.op(
            "Conv",
            g.op("LpPool", g.op("Unsqueeze", "x", [1]), kernel_shape=[2] * 3),
            g.floats(2, 1, 2, 2, 2),
        ),
        lambda g: g.op("Col2Im", g.op("Reshape", "x", [-1, 16, 6]), [3, 4], [2, 2]),
        lambda g: g.op(
            "GridSample", "x", g.op("AffineGrid", g.floats(1, 2, 3), [1, 4, 3, 3]), mode="cubic"
        ),
        lambda g: g.op("RoiAlign", "x", g.floats(2, 4) * 5, [0, 0], output_height=2, mode="max"),
        lambda g: g.op("DeformConv", "x", g.floats(2, 2, 2, 2), g.floats(1, 8, 3, 5), group=2),
        lambda g: g.op(
            "LSTM",
            sequence(g),
            g.floats(2, 8, 6),
            g.floats(2, 8, 2),
            g.floats(2, 16),
            np.int32([1, 2, 3, 4]),
            direction="bidirectional",
        ),
        lambda g: g.op(
            "GRU",
            sequence(g),
            g.floats(1, 6, 6),
            g.floats(1, 6, 2),
            g.floats(1, 12),
            activations=["Relu", "Tanh"],
        ),
        lambda g: g.op(
            "Attention", "x", "x", "x", g.floats(4, 4) > 0, "x", "x", is_causal=1, softcap=2.0
        ),
        lambda g: g.op("RotaryEmbedding", "x", g.floats(9, 3), g.floats(9, 3), [[0, 1, 2, 8]]),
        lambda g: g.op(
            "DFT",
            g.op("STFT", g.op("Reshape", "x", [1, -1, 1]), 5, g.op("HannWindow", 8)),
            6,
            inverse=1,
        ),
        lambda g: g.op(
            "OneHot",
            g.op("BitShift", best(g, 1), 1, direction="LEFT"),
            7,
            np.float32([0, 1]),
            axis=1,
        ),
        lambda g: g.op("CumSum", g.op("Trilu", g.op("Hardmax", g.op("Sin", "x")), 1), 2, reverse=1),
        lambda g: g.op(
            "ReduceProd",
            g.op("ReduceLogSumExp", g.op("CenterCropPad", "x", [3, 9], axes=[2, 3]), [1]),
            [2],
        ),
        lambda g: g.op("ReverseSequence", sequence(g), [1, 2, 3, 4]),
        lambda g: g.op("TopK", g.op("Gather", g.floats(6, 3), best(g, 3)), [2], outputs=2)[1],
    ]
    for make in makers:
        g = Graph(24, x=["N", 4, 4, 6])
        yield g.model(make(g))
    yield parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "my": 1]>
        g (float[N, 1, 4] x) => (float[N, 4] y) { y = my.F <a = 0.3> (x) }
        <domain: "my", opset_import: ["": 18]> F <a> (x) => (y) {
            one = Constant <value_ints = [1]> ()
            size = Shape <start = 1, end = 2> (x)
            fits = Equal (size, one)
            y = If (fits) <
                then_branch = a () => (float[N, 4] t) { t = Squeeze (x, one) },
                else_branch = b () => (float[N, 4] t) { t = Elu <alpha: float = @a> (x) }>
        }""")


def data_dependent_models():
    g = Graph(x=[1, 6, 4]).typed()
    scores = g.op("Transpose", g.op("Slice", g.op("Exp", "x"), [0], [2], [2]), perm=[0, 2, 1])
    kept = g.op("NonMaxSuppression", "x", scores, [3], np.float32([0.5]))
    rows = g.op("Compress", kept, g.op("Cast", g.op("Gather", kept, 1, axis=1), to=9), axis=0)
    yield g.model(g.op("NonZero", rows), *g.op("Unique", kept, axis=0, outputs=4))
    for text in (BRANCHES, SCAN, SWAPPING, WHILE):
        yield parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + text)


def quantised_models():
    step, zero, own = 0.1, np.uint8(100), {"domain": "com.microsoft"}

    def levels(g, *shape):
        return g.random.integers(0, 99, shape, np.uint8)

    def integers(g, x="x"):
        return g.op("QuantizeLinear", x, step, zero), step, zero

    def rounded(g, x):
        return g.op("DequantizeLinear", *integers(g, x))

    def gated(g):
        weights = g.op("DequantizeLinear", levels(g, 2, 4, 3, 3), g.floats(2), levels(g, 2), axis=0)
        y = rounded(g, g.op("Conv", rounded(g, "x"), weights))
        return rounded(g, g.op("Mul", y, rounded(g, g.op("Sigmoid", y))))

    def dynamic(g):
        x, _, point = g.op("DynamicQuantizeLinear", "x", outputs=3)
        return g.op("ConvInteger", x, levels(g, 2, 4, 1, 1), point, zero)

    blocks = {"K": 6, "N": 2, "bits": 4, "block_size": 16, **own}
    makers = [
        gated,
        dynamic,
        lambda g: g.op("QuantizeLinear", "x", g.floats(1, 4, 4, 2), axis=3, block_size=3),
        lambda g: g.op("DequantizeLinear", levels(g, 5, 2), g.floats(2, 2), axis=0, block_size=3),
        lambda g: g.op(
            "QLinearConv",
            *integers(g),
            levels(g, 2, 4, 2, 2),
            g.floats(2),
            levels(g, 2),
            step,
            zero,
            np.int32([1, 2]),
        ),
        lambda g: g.op("QLinearMatMul", *integers(g), levels(g, 6, 2), step, zero, step, zero),
        lambda g: g.op("MatMulInteger", integers(g)[0], levels(g, 6, 2), zero, levels(g, 2)),
        lambda g: g.op(
            "QGemm",
            *integers(g, g.op("Flatten", "x", axis=3)),
            levels(g, 6, 2),
            step,
            zero,
            np.int32([1, 2]),
            **own,
        ),
        lambda g: g.op("QLinearAdd", *integers(g), *integers(g), step, zero, **own),
        lambda g: g.op("QLinearConcat", step, zero, *integers(g), *integers(g), axis=1, **own),
        lambda g: g.op("QLinearAveragePool", *integers(g), step, zero, kernel_shape=[2, 2], **own),
        lambda g: g.op("DynamicQuantizeMatMul", "x", levels(g, 6, 2), step, zero, **own),
        lambda g: g.op("MatMulNBits", "x", levels(g, 2, 1, 8), g.floats(2), levels(g, 2), **blocks),
    ]
    for make in makers:
        g = Graph(21, x=[1, 4, 4, 6])
        yield g.model(make(g))


def write_models_of_free_sizes():
    """Two models that are mostly weights. The size of the second's output depends on the data."""
    g = Graph(x=["N", 64, "H", "W"]).typed()
    y = g.op("Conv", "x", g.floats(512, 64, 5, 5), pads=[2] * 4)
    write("free.onnx", g.model(y).SerializeToString())
    write("sized.onnx", g.model(g.op("NonZero", g.op("Relu", y))).SerializeToString())


def block(header, ops, extra=""):
    lines = "".join(f"{i} cpu {op}\n" for i, op in enumerate(ops, 1))
    return f"+++++\n{header}\n{extra}{lines}-----\n"


def write_models_and_configs():
    write("net.onnx", net())
    write_models_of_free_sizes()
    networks = [RandomNetwork(seed) for seed in range(25)]
    for i, model in enumerate(
        [
            *rare_operators(),
            *composite_operators(),
            *data_dependent_models(),
            *quantised_models(),
            *(n.model(*n.outputs) for n in networks),
        ]
    ):
        write(f"models/{i}", model.SerializeToString())
        if i < 3:
            write(f"wire/{i}", model.SerializeToString())
    exact = block("exact 1 1 90 0", EXACT)
    hpvm = ["conv perf 121 relu fp16 1", "conv samp 236", "group_conv fp16 1", "mul fp16 1"]
    write("configs/plain", "2000\n" + exact + block("fast 2 1.5 88 2", hpvm))
    own = ["conv int16 0 relu fp32 1", "conv int8 0 keep 50", "group_conv int16 0", "mul int8 0"]
    lines = "input-size 6 6 crop 90\nloss-interval 9 11\nreuse 3 1\nhandover exact 1 2 3\n"
    small = block("small 3 3 80 10", own, lines)
    skipped = block("short 2 2 85 5", ["conv promise 3 relu fp32 1", "conv skip 1", *EXACT[2:]])
    write("configs/own", "leeway-config 1\n" + exact + small + skipped)
    other = block(
        "other 2 2 85 5", ["conv levels 102400 relu fp32 1", *EXACT[1:]], "sibling net%2Eonnx\n"
    )
    write("configs/sibling", "leeway-config 1\n" + exact + other)

    refit = block("refit 2 2 89 1", [EXACT[0], "conv keep 50 refit 1", *EXACT[2:]])
    write("refits.txt", "leeway-config 1\nweights input\n" + exact + refit)
    write("weights.txt", "leeway-config 1\nweights net.safetensors\n" + exact + refit)
    parts = {
        "weight": np.ones((16, 8, 3, 3), np.float32),
        "bias": np.ones(16, np.float32),
        "channels": np.arange(8, dtype=np.int32),
    }
    origin = {"format": "leeway-weights", "version": "1", "model": f"crc32:{zlib.crc32(net()):08x}"}
    write("weights/0", save({f"conv2.refit1.{name}": part for name, part in parts.items()}, origin))
    shutil.copy("weights/0", "net.safetensors")


def write_arrays_and_pictures():
    pixels = np.random.default_rng(0).integers(0, 255, (2, 3, 8, 8), np.uint8)
    write("arrays/idx", bytes([0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3]) + bytes(6))
    np.save("arrays/plain.npy", pixels[:1])
    np.save("arrays/turned.npy", np.asfortranarray(pixels[0, :, :2].astype(">f4")))
    write("arrays/zipped", gzip.compress(Path("arrays/plain.npy").read_bytes()))
    Path("pictures").mkdir(exist_ok=True)
    image = Image.fromarray(pixels[0, :, :, :5].transpose(1, 2, 0))
    exif = image.getexif()
    exif[0x0112] = 6
    for mode, kind in [
        ("RGB", "jpg"),
        ("CMYK", "jpg"),
        ("L", "jpg"),
        ("RGBA", "png"),
        ("P", "png"),
    ]:
        image.convert(mode).save(f"pictures/{mode}.{kind}", exif=exif)


def write_texts():
    for target, folder in {
        "devices": "configs/devices",
        "boards": "profiles/boards",
        "traces": "profiles/clocks",
    }.items():
        shutil.copytree(ROOT / folder, target, dirs_exist_ok=True)
    patterns = ["UNIFORM:8:4:NR", "MS1:8:2,4:3", "LAPLACIAN:2:1:10", "1,5,2", [0, 3]]
    entries = [{"pattern": pattern, "delta": 2, "count": 4} for pattern in patterns]
    entries.append(
        {
            "kernel": "MultiGather",
            "pattern": [1, 2],
            "pattern-gather": [1, 0],
            "wrap": 2,
            "boundary": 9,
            "pattern-size": 2,
        }
    )
    write("suites/0", json.dumps(entries))
    write("labels/named", 'file,class\n"a.jpg",1\nb\\c.png; 0\n')
    write("labels/wide", 'sep=;\n;label;id;note\n0;cat;a;"x ""y""\nz"\n1;1;b/c;\n')
    write("labels/blanks", "# a list\n1 a.jpg\ncat\tc.png\n")
    write("labels/indexed", "0,a,1,train\n1,c,0,test\n")
    images = [
        {"id": 1, "file_name": "a.jpg", "width": 9, "height": 8},
        {"id": "c", "file_name": "c.png"},
    ]
    box = {"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4.5], "iscrowd": 0}
    coco = {"images": images, "categories": [{"id": 3, "name": "cat"}], "annotations": [box]}
    write("coco/0", json.dumps(coco))
    write("yolo/0", "0 0.5 0.5 0.25 1e-1\r\n17 1 0 0.1 0.1\n")
    write("journals/0", f'["leeway-resume","{1:016}"]\n["{2:016}",1.5,0]\n')
    write("traces/headed", "hz,batches\n1e9,2\n5e8,3\n")
    write("labels/rows", "cat\ntabby cat, small\n")
    write(
        "settings/0",
        "20ms\n1.2x\n5m\n2%\n200M\n1.3GHz\n0-1,3\nrange:[1,2]\npercentage:[20,80]\nruntime\n",
    )


def write_timings():
    Path("timings").mkdir(exist_ok=True)
    Path("timings/0").unlink(missing_ok=True)
    flags = ["-iarrays/plain.npy", "-cconfigs/plain", "-b1", "-t1", "-d1s", "--timings=timings/0"]
    command = [os.environ["LEEWAY_COMMAND"], "run", "net.onnx", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    write_models_and_configs()
    write_arrays_and_pictures()
    write_texts()
    write_timings()
