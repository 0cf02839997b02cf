"""YOLOX's mAP50-95 by pycocotools, which shares no code with the tuner's own measure."""

import contextlib
import io
from collections import Counter
from typing import Any

import numpy as np

from engines import Engine, Floats

CONFIDENT, FAINTEST, SAME_OBJECT = 0.4, 0.001, 0.65

Boxes = list[dict[str, Any]]


def yolox_boxes(rows: Floats, side: int, image: int) -> Boxes:
    """One picture's detections after suppression, as COCO lists them."""
    from pycocotools.mask import iou

    grids = [(x, y, s) for s in (8, 16, 32) for y in range(side // s) for x in range(side // s)]
    cells, strides = np.split(np.array(grids), [2], axis=1)
    sizes = np.exp(rows[:, 2:4]) * strides
    boxes = np.hstack([(rows[:, :2] + cells) * strides - sizes / 2, sizes])
    classes, scores = rows[:, 5:].argmax(1), rows[:, 4] * rows[:, 5:].max(1)
    left = np.argsort(-scores)[: min(1000, int((scores >= FAINTEST).sum()))]
    found: Boxes = []
    while len(left) and len(found) < 100:
        best, left = left[0], left[1:]
        box = {"bbox": boxes[best].tolist(), "area": sizes[best].prod(), "score": scores[best]}
        found.append({"image_id": image, "category_id": int(classes[best]), **box})
        if len(left):
            overlaps = iou(boxes[left], boxes[best, None], [0])[:, 0]
            left = left[(overlaps <= SAME_OBJECT) | (classes[left] != classes[best])]
    return found


def detect(engine: Engine, pixels: Floats) -> Boxes:
    side = pixels.shape[-1]
    return [b for i, x in enumerate(pixels) for b in yolox_boxes(engine(x[None])[0], side, i)]


def precisions(found: Boxes, exact: Boxes, pictures: int) -> tuple[Floats, list[int]]:
    """Each class's percent, and its number of labels. Those are the confident exact boxes."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    labels = [box for box in exact if box["score"] >= CONFIDENT]
    counts = Counter(box["category_id"] for box in labels)
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(pictures)],
        "categories": [{"id": i} for i in counts],
        "annotations": [{**box, "id": i + 1, "iscrowd": 0} for i, box in enumerate(labels)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        results = truth.loadRes([box for box in found if box["category_id"] in counts])
        evaluation = COCOeval(truth, results, "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()
    table = evaluation.eval["precision"][..., 0, -1]
    return 100 * table.mean((0, 1)), [counts[i] for i in sorted(counts)]
