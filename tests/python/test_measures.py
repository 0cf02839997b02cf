"""The measures of `leeway tune` and `leeway profile`, against NumPy and pycocotools."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pycocotools.mask import iou

import leeway as binding
from graphs import Graph

pytestmark = pytest.mark.filterwarnings("ignore::leeway.LeewayWarning")
SIDE, CLASSES, PICTURES, STRIDES = 64, 3, 24, (8, 16, 32)


def write_configs(*rough, block=""):
    """An exact block, and one with these knobs on the convolutions."""
    text = "leeway-config 1\n"
    for name, knobs, extra in (("exact", ["fp32 1"] * len(rough), ""), ("rough", rough, block)):
        lines = "".join(f"{i} cpu conv {knob}\n" for i, knob in enumerate(knobs, 1))
        text += f"+++++\n{name} 1 1 0 0\n{extra}{lines}-----\n"
    Path("c.txt").write_text(text)


def outputs_of(name, x):
    session = binding.InferenceSession("model.onnx", "c.txt", batch=len(x), threads=1)
    session.use(name)
    return session.run(None, {"x": x})


def profile(leeway, *flags, samples="x.npy", status=0):
    done = leeway(
        "profile",
        "model.onnx",
        "-i",
        samples,
        "-cc.txt",
        "-op.txt",
        "--json",
        "-b1" if "--sequence" in flags else "-b2",
        *flags,
        status=status,
    )
    return json.loads(done.stdout)["configs"] if status == 0 else done.stderr


@pytest.fixture
def heads(leeway, monkeypatch):
    """A row of values, and an image of them."""
    monkeypatch.setenv("LEEWAY_DEVICE", "cpu")
    g = Graph(x=["N", 3, 12, 12])
    image = g.op("Conv", "x", g.floats(5, 3, 5, 5), pads=[2] * 4)
    x = g.floats(41, 3, 12, 12)
    np.save("x.npy", x)
    write_configs("perf 129")
    return g, g.op("ReduceMax", image, [2, 3], keepdims=0), image, x


def lost_iou(a, b):
    a, b = a.argmax(1), b.argmax(1)
    return 1 - np.mean(
        [((a == c) & (b == c)).sum() / ((a == c) | (b == c)).sum() for c in np.unique(a)]
    )


def lost_cosine(a, b):
    return np.mean(1 - (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def disagreement(a, b):
    return np.mean(a.argmax(1) != b.argmax(1))


@pytest.mark.parametrize(
    ("measure", "of_image", "reference"),
    [
        ("top1", 0, disagreement),
        ("cosine", 0, lost_cosine),
        ("pixels", 1, disagreement),
        ("miou", 1, lost_iou),
    ],
)
def test_a_loss_is_what_its_name_says(leeway, heads, measure, of_image, reference):
    g, *outputs, x = heads
    g.save(outputs[of_image])
    point = profile(leeway, f"--measure={measure}")[1]
    expected = 100 * reference(*(outputs_of(name, x)[0] for name in ("exact", "rough")))
    assert point["loss"] == pytest.approx(expected, abs=0.01)
    assert point["loss_interval"][0] <= point["loss"] < point["loss_interval"][1]


def test_each_output_has_its_own_measure_and_the_worst_counts(leeway, heads):
    g, row, image, x = heads
    g.save(row, image)
    exact, rough = (outputs_of(name, x) for name in ("exact", "rough"))
    losses = 100 * lost_cosine(exact[0], rough[0]), 100 * disagreement(exact[1], rough[1])
    for other, expected in (("pixels", max(losses)), ("none", losses[0])):
        measure = {row: "cosine", image: other}
        point = binding.profile("model.onnx", "c.txt", x, "p.txt", measure=measure).points[1]
        assert point.loss == pytest.approx(expected, abs=0.01)
    assert f"output '{image}'" in profile(leeway, f"--measure={row}=cosine", status=1)
    assert "not among the outputs" in profile(leeway, "--measure=other=cosine", status=1)


def test_no_measure_is_guessed(leeway, heads):
    g, row, image, x = heads
    for output in (row, image):
        g.save(output)
        assert re.search("top1, .*cosine, .*boxes:yolox", profile(leeway, status=1))
    assert "no row of class scores" in profile(leeway, "--measure=top1", status=1)
    g.save(row)
    np.save("y.npy", np.zeros(len(x), np.int64))
    assert "labels need" in profile(leeway, "--measure=cosine", "--labels=y.npy", status=1)
    g.save(g.op("Softmax", row))
    assert profile(leeway) == [
        {**p, "speedup": pytest.approx(1, abs=99), "energy": pytest.approx(1, abs=99)}
        for p in profile(leeway, "--measure=top1")
    ]


def test_the_callers_own_function(heads):
    g, row, image, x = heads
    g.save(row, image)
    exact, rough = (outputs_of(name, x)[1] for name in ("exact", "rough"))
    losses = np.tanh(np.abs(exact - rough).mean((1, 2, 3)))

    def measure(sample, a, b):
        np.testing.assert_allclose(a[1][0], exact[sample], atol=1e-4)
        return np.tanh(np.abs(a[1] - b[1]).mean())

    point = binding.profile("model.onnx", "c.txt", x, "p.txt", measure=measure).points[1]
    assert point.loss == pytest.approx(100 * losses.mean(), abs=0.01)
    assert list(point.hurt_samples) == np.argsort(-losses)[:5].tolist()
    assert point.changes == "perforation in 1 op"
    with pytest.raises(ZeroDivisionError):
        binding.tune("model.onnx", x, "t.txt", max_loss=1, measure=lambda *_: 1 / 0)
    with pytest.raises(binding.InvalidError, match="no number from -1 to 1"):
        binding.profile("model.onnx", "c.txt", x, "t.txt", measure=lambda *_: 7)
    assert not Path("t.txt").exists()


def grid(side):
    return np.float32(
        [(x, y, s) for s in STRIDES for y in range(side // s) for x in range(side // s)]
    )


def detector(layout, side=SIDE):
    """Random heads on three grids, with a convolution for the boxes and one for the scores."""
    g = Graph(x=["N", 3, SIDE, SIDE])

    def head(channels, gain):
        parts = [
            g.op("Conv", "x", g.floats(channels, 3, s, s) * np.float32(gain / s), strides=[s, s])
            for s in STRIDES
        ]
        rows = g.op("Concat", *(g.op("Reshape", p, [0, channels, -1]) for p in parts), axis=2)
        return g.op("Transpose", rows, perm=[0, 2, 1])

    def cut(x, start, end):
        return g.op("Slice", x, [start], [end], [2])

    raw, logits = g.op("Add", head(4, 0.3), np.float32([0, 0, 1, 1])), head(1 + CLASSES, 3)
    scores, (cells, strides) = g.op("Sigmoid", logits), np.split(grid(side), [2], axis=1)
    centres = g.op("Mul", g.op("Add", cut(raw, 0, 2), cells), strides)
    sizes = g.op("Mul", g.op("Exp", cut(raw, 2, 4)), strides)
    classes = g.op("Mul", cut(scores, 0, 1), cut(scores, 1, 99))
    half = g.op("Mul", sizes, 0.5)
    finished = (
        g.op("Sub", centres, half),
        g.op("Add", centres, half),
        g.op("ReduceMax", classes, [2]),
    )
    outputs = {
        "yolox": [g.op("Concat", raw, scores, axis=2)],
        "yolov5": [g.op("Concat", centres, sizes, scores, axis=2)],
        "yolov8": [
            g.op("Transpose", g.op("Concat", centres, sizes, classes, axis=2), perm=[0, 2, 1])
        ],
        "final": [
            g.op("Concat", *finished, g.op("Cast", g.op("ArgMax", classes, axis=2), to=1), axis=2)
        ],
        "detr": [
            g.op("Add", logits, np.float32([0, 0, 0, 4])),
            g.op("Div", g.op("Concat", centres, sizes, axis=2), float(SIDE)),
        ],
    }[layout]
    g.save(*outputs)


def candidates(layout, outputs):
    """Each picture's boxes, as left, top, width and height, with their scores and classes."""
    y = outputs[0].transpose(0, 2, 1) if layout == "yolov8" else outputs[0]
    if layout == "final":
        return np.dstack([y[..., :2], y[..., 2:4] - y[..., :2]]), y[..., 4], y[..., 5]
    centres, sizes = np.split(SIDE * outputs[1] if layout == "detr" else y[..., :4], 2, axis=2)
    if layout == "yolox":
        cells, strides = np.split(grid(SIDE), [2], axis=1)
        centres, sizes = (centres + cells) * strides, np.exp(sizes) * strides
    if layout == "detr":
        scores = (np.exp(y) / np.exp(y).sum(2, keepdims=True))[..., :-1]
    else:
        scores = y[..., 4:] if layout == "yolov8" else y[..., 4:5] * y[..., 5:]
    return np.dstack([centres - sizes / 2, sizes]), scores.max(2), scores.argmax(2)


def detections(layout, outputs):
    found = []
    for image, (boxes, scores, classes) in enumerate(
        zip(*candidates(layout, outputs), strict=True)
    ):
        covers = (iou(boxes.tolist(), boxes.tolist(), [0] * len(boxes)) > 0.65) & (
            classes == classes[:, None]
        )
        kept = []
        for i in np.argsort(-scores):
            if scores[i] >= 0.001 and not (layout.startswith("yolo") and covers[i, kept].any()):
                kept.append(i)
        found += [
            {
                "image_id": image,
                "category_id": int(classes[i]),
                "bbox": boxes[i].tolist(),
                "score": float(scores[i]),
            }
            for i in kept
        ]
    return found


def coco_precision(labels, found, weights=None):
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(PICTURES)],
        "categories": [{"id": i} for i in range(CLASSES)],
        "annotations": [
            {"iscrowd": 0, **box, "id": i + 1, "area": 1} for i, box in enumerate(labels)
        ],
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes([dict(box) for box in found]), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    if weights is None:
        return 100 * evaluation.stats[0]
    return 100 * np.average(evaluation.eval["precision"][..., 0, -1].mean((0, 1)), weights=weights)


@pytest.fixture
def pixels(leeway, monkeypatch):
    monkeypatch.setenv("LEEWAY_DEVICE", "cpu")
    levels = np.random.default_rng(1).integers(0, 256, (PICTURES, 3, SIDE, SIDE), np.uint8)
    np.save("x.npy", (levels - np.float32(128)) / np.float32(128))
    write_configs(*["samp 237"] * 3, *["int8 0"] * 3)
    return levels


def test_a_rare_class_weighs_less_in_a_sequence(leeway, pixels):
    detector("yolox")
    x = np.load("x.npy")
    x[1:] /= 20  # so that only the first picture has high scores
    np.save("x.npy", x)
    exact, rough = (
        detections("yolox", outputs_of(name, np.load("x.npy"))) for name in ("exact", "rough")
    )
    labels = [box for box in exact if box["score"] >= 0.4]
    counts = np.bincount([box["category_id"] for box in labels], minlength=CLASSES)
    expected = 100 - coco_precision(labels, rough, np.minimum(counts, PICTURES))
    assert expected != pytest.approx(100 - coco_precision(labels, rough), abs=0.15)
    assert profile(leeway, "--measure=boxes:yolox", "--sequence")[1]["loss"] == pytest.approx(
        expected, abs=0.05
    )


@pytest.mark.parametrize("layout", ["yolox", "yolov5", "yolov8", "detr", "final"])
def test_boxes_without_labels(leeway, pixels, layout):
    detector(layout)
    exact, rough = (
        detections(layout, outputs_of(name, np.load("x.npy"))) for name in ("exact", "rough")
    )
    expected = 100 - coco_precision([box for box in exact if box["score"] >= 0.4], rough)
    assert 5 < expected < 95
    assert profile(leeway, f"--measure=boxes:{layout}")[1]["loss"] == pytest.approx(
        expected, abs=0.1
    )
    others = [f"--measure={port.name}=none" for port in binding.Model("model.onnx").outputs[1:]]
    wrong = "yolov5" if layout == "yolov8" else "yolov8"
    assert "does not fit the layout" in profile(
        leeway, f"--measure=boxes:{wrong}", *others, status=1
    )


@pytest.mark.parametrize("measure", ["boxes:yolov8", "error"])
def test_a_ruined_class_branch_is_no_small_loss(leeway, pixels, measure):
    detector("yolov8")
    write_configs(*["fp32 1"] * 3, *["perf 121", "samp 231", "samp 231"])
    assert profile(leeway, f"--measure={measure}")[1]["loss"] > 25


@pytest.mark.parametrize("kind", ["coco", "yolo", "rows"])
def test_boxes_against_labels(leeway, pixels, kind):
    """The pictures are twice the input's size, and have a border that the crop takes off."""
    detector("yolov8")
    exact, rough = (
        detections("yolov8", outputs_of(name, np.load("x.npy"))) for name in ("exact", "rough")
    )
    inside = [
        b
        for b in exact
        if min(b["bbox"]) > 2 and max(np.add(b["bbox"][:2], b["bbox"][2:])) < SIDE - 2
    ]
    labels = [
        {
            **b,
            "bbox": np.add(b["bbox"], i % 3 / 2).tolist(),
            "iscrowd": int(kind != "yolo" and i % 9 == 0),
        }
        for i, b in enumerate(inside)
        if b["score"] > 0.5
    ]
    for folder in ("pictures", "yolo"):
        Path(folder).mkdir()
    for i, picture in enumerate(pixels.repeat(2, 2).repeat(2, 3)):
        Image.fromarray(np.pad(picture.transpose(1, 2, 0), [(0, 0), (16, 16), (0, 0)])).save(
            f"pictures/{i:02}.png"
        )
    coco = {
        "images": [
            {"id": 50 - i, "file_name": f"{i:02}.png", "width": 160, "height": 128}
            for i in range(PICTURES)
        ],
        "categories": [{"id": 10 * c + 1, "name": f"class {c}"} for c in reversed(range(CLASSES))],
        "annotations": [],
    }
    rows = []
    for b in labels:
        (x, y, w, h), image, number = b["bbox"], b["image_id"], b["category_id"]
        rows.append([image, number, x, y, x + w, y + h, b["iscrowd"]])
        x, y, w, h = 2 * x + 16, 2 * y, 2 * w, 2 * h
        coco["annotations"].append(
            {**b, "image_id": 50 - image, "category_id": 10 * number + 1, "bbox": [x, y, w, h]}
        )
        with Path(f"yolo/{image:02}.txt").open("a", newline="\r\n") as file:
            print(number, (x + w / 2) / 160, (y + h / 2) / 128, w / 160, h / 128, file=file)
    Path("coco.json").write_text(json.dumps(coco), encoding="utf-8-sig")
    np.save("rows.npy", rows)
    path = {"coco": "coco.json", "yolo": "yolo", "rows": "rows.npy"}[kind]
    flags = [
        "--measure=boxes:yolov8",
        "--mean=128",
        f"--scale={1 / 128}",
        "--filter=linear",
        f"--labels={path}",
    ]
    points = profile(leeway, *flags, "--report=page.html", samples="pictures")
    for point, found in zip(points, (exact, rough), strict=True):
        assert point["accuracy"] == pytest.approx(coco_precision(labels, found), abs=0.1)
    assert len(re.findall(r"\d\d\.png", Path("page.html").read_text())) == 5

    Path("yolo/03.txt").write_text("0 0.5 0.5 0.1 0.1\n1 30 40 10 10\n")
    coco["categories"].append({"id": 0, "name": "objects"})
    Path("coco.json").write_text(json.dumps(coco))
    np.save("rows.npy", [[PICTURES, 0, 1, 1, 2, 2]])
    cause = {"coco": "have 4 classes, but the model has 3", "yolo": "03.txt:2: ", "rows": "row 0"}[
        kind
    ]
    assert cause in profile(leeway, *flags, samples="pictures", status=1)
    if kind == "coco":
        Path("names.txt").write_text("Class 0\nclass 1\nclass 2\n")
        again = profile(leeway, *flags, "--classes=names.txt", samples="pictures")
        assert again[1]["loss"] == points[1]["loss"]


@pytest.mark.parametrize("layout", ["yolox", "yolov5", "yolov8"])
def test_boxes_are_mapped_back_from_a_smaller_input(leeway, layout):
    """On flat pictures, scaling changes no pixel. The rows of the decoded layouts need no grid."""
    x = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3, 1, 1)
    results = []
    for side, block in ((32, ""), (SIDE, f"input-size 32 32 boxes {layout}\n")):
        g = Graph(x=["N", 3, side, side])
        parts = [
            g.op("Conv", "x", g.floats(8, 3, s, s) / np.float32(s), strides=[s, s]) for s in STRIDES
        ]
        y = g.op(
            "Sigmoid", g.op("Concat", *(g.op("Reshape", p, [0, 8, -1]) for p in parts), axis=2)
        )
        g.save(y if layout == "yolov8" else g.op("Transpose", y, perm=[0, 2, 1]))
        write_configs(*["fp32 1"] * 3, block=block)
        (rows,) = outputs_of("rough", x * np.ones((side, side), np.float32))
        rows = rows.transpose(0, 2, 1) if layout == "yolov8" else rows
        if layout == "yolox":
            cells, strides = np.split(grid(side), [2], axis=1)
            rows = np.dstack(
                [(rows[..., :2] + cells) * strides, np.exp(rows[..., 2:4]) * strides, rows[..., 4:]]
            )
        results.append(rows[:, rows[0, :, 4] > 0])
    np.testing.assert_allclose(results[1], results[0] * [2, 2, 2, 2, 1, 1, 1, 1], rtol=1e-4)


def test_the_page_keeps_names_as_text(leeway, heads):
    g, row, *_ = heads
    g.save(row)
    Path("c.txt").write_text(Path("c.txt").read_text().replace("rough", "<script>&"))
    profile(leeway, "--measure=top1", "--report=page.html")
    page = Path("page.html").read_text()
    assert "<script>" not in page
    assert all(
        text in page for text in ("&#60;script&#62;&#38;", "perforation in 1 op", "too few", "<svg")
    )
