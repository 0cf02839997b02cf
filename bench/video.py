"""Reuse between frames, against the peers, frame skipping and a smaller input."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from statistics import mean, median

import numpy as np

import leeway
import tuned
from clips import CLIPS, read_clip
from detections import detect, precisions
from engines import PEERS, Engine, Floats, LeewayEngine, Setup, create
from stopwatch import Times, fastest, speedup
from tables import print_table
from uniform_config import write_config
from workloads import DEVIATION, MEAN, Images, Workloads

TUNING_FRAMES = 300
TURN_FRAMES = 15
SLOWEST_CLOCK, DEADLINE = 0.25, 1.3
FALLING = Path(__file__).resolve().parents[1] / "profiles" / "clocks" / "falling.txt"

Score = Callable[[Engine], str]  # the points lost


def time_clip(engines: Mapping[str, Engine], frames: Floats) -> Times:
    """Engines take turns on each stretch. Its mean counts, since the work varies with the frame."""
    times: Times = {name: [] for name in engines}
    for first in range(0, len(frames) - TURN_FRAMES + 1, TURN_FRAMES):
        for name, engine in engines.items():
            start = time.perf_counter()
            for frame in frames[first : first + TURN_FRAMES]:
                engine(frame[None])
            times[name].append((time.perf_counter() - start) / TURN_FRAMES)
    return times


def skipping(engine: Engine, period: int) -> Engine:
    """Runs one frame in `period`, and repeats its result for the others."""
    calls, held = count(), np.zeros(0, np.float32)

    def run(frame: Floats) -> Floats:
        nonlocal held
        if next(calls) % period == 0:
            held = engine(frame)
        return held

    return run


def agreement_with(exact: Engine, frames: Floats) -> Score:
    def classes(engine: Engine) -> list[int]:
        return [int(engine(frame[None]).argmax()) for frame in frames]

    expected = classes(exact)
    return lambda engine: f"{100 * np.mean(np.not_equal(classes(engine), expected)):.1f}"


def precision_against(exact: Engine, frames: Floats) -> Score:
    """As the tuner measures a sequence, and in brackets with equal weights for all classes."""
    labels = detect(exact, frames)

    def score(engine: Engine) -> str:
        percents, counts = precisions(detect(engine, frames), labels, len(frames))
        weighted = np.average(percents, weights=np.minimum(counts, len(frames)))
        return f"{100 - weighted:.1f} ({100 - percents.mean():.1f})"

    return score


def with_noise(engine: Engine) -> Engine:
    random = np.random.default_rng(0)
    return lambda frame: engine(frame + random.integers(-1, 2, frame.shape).astype(np.float32))


@dataclass(frozen=True)
class Camera:
    workloads: Workloads
    model: str

    @property
    def is_detector(self) -> bool:
        return self.model == "yolox_nano"

    @property
    def exact(self) -> Setup:
        side = 416 if self.is_detector else 224
        return Setup("leeway", str(self.workloads.model(self.model)), (1, 3, side, side), 1)

    def frames(self, clip: str) -> Floats:
        rgb = read_clip(self.workloads.cache, clip, self.exact.shape[-1], self.is_detector)
        pixels = rgb[:, ::-1] if self.is_detector else (rgb / np.float32(255) - MEAN) / DEVIATION
        return np.ascontiguousarray(pixels, np.float32)

    def peers(self) -> dict[str, Engine]:
        default = replace(self.exact, precision="default")
        int8 = replace(self.exact, model=str(self.workloads.quantised_model(self.model)))
        setups = {"default": default, "int8": int8}
        return {
            f"{peer}, {name}": create(replace(setup, engine=peer))
            for peer in PEERS
            for name, setup in setups.items()
        }

    def scorer(self, frames: Floats) -> Score:
        return (precision_against if self.is_detector else agreement_with)(
            create(self.exact), frames
        )

    def reusing(self, configs: Path | None = None, config: str = "") -> LeewayEngine:
        engine = LeewayEngine(replace(self.exact, config=str(configs or ""), sequence=True))
        if config:
            engine.session.use(config)
        return engine

    def shrunk(self, side: int) -> Engine:
        path, line = self.workloads.cache / "uniform.txt", f"input-size {side} {side} boxes yolox"
        write_config(Path(self.exact.model), "fp32 1", path, extension=line)
        return create(replace(self.exact, config=str(path)))


def rows_against_peers(
    camera: Camera, frames: Floats, engines: Mapping[str, Engine], score: Score
) -> list[list[str]]:
    peers = camera.peers()
    times = time_clip({"exact": create(camera.exact), **peers, **engines}, frames)
    rival = fastest(times, list(peers))
    print(f"the fastest peer is {rival}, at {1e3 * mean(times[rival]):.2f} ms", file=sys.stderr)
    return [
        [
            name,
            f"{1e3 * mean(times[name]):.2f}",
            *(f"{speedup(times, name, other):.2f}x" for other in ("exact", rival)),
            score(engine),
        ]
        for name, engine in engines.items()
    ]


def falling_row(camera: Camera, configs: Path, frames: Floats, score: Score) -> list[str]:
    """The clock is simulated: the session waits for as long as a slower one would have taken."""
    steps = np.loadtxt(FALLING, np.int64)
    steps = steps[steps[:, 1] >= SLOWEST_CLOCK * steps[:, 1].max()]
    trace = camera.workloads.cache / "falling.txt"
    np.savetxt(trace, np.tile(steps, (len(frames) // steps[:, 0].sum() + 1, 1)), "%d")
    exact_ms = 1e3 * median(time_clip({"exact": create(camera.exact)}, frames[:90])["exact"])
    session = leeway.InferenceSession(
        camera.exact.model,
        configs,
        batch=1,
        threads=1,
        sequence=True,
        clock=trace,
        deadline_ms=DEADLINE * exact_ms,
    )
    # Scoring comes later, since it would leave the caches cold.
    results = [session.run(None, {session.get_inputs()[0].name: frame[None]}) for frame in frames]
    late = mean(result.report.ms > DEADLINE * exact_ms for result in results)
    deferring = mean(result.report.deferred_share > 0 for result in results)
    outputs = (result[0] for result in results)
    return [
        f"{DEADLINE * exact_ms:.1f}",
        f"{late:.1%}",
        f"{deferring:.1%}",
        score(lambda _: next(outputs)),
    ]


def fallback_row(camera: Camera, frames: Floats) -> list[str]:
    cuts = frames[:150].copy()
    cuts[::2] = cuts[::2, :, ::-1, ::-1]
    times = time_clip({"exact": create(camera.exact), "reuse": camera.reusing()}, cuts)
    return [camera.model, f"{speedup(times, 'exact', 'reuse'):.3f}x"]


def print_video(command: Path, workloads: Workloads) -> None:
    header = ("Method", "Mean time", "Against exact", "Against the fastest peer")
    detector, classifier = Camera(workloads, "yolox_nano"), Camera(workloads, "resnet18")
    known, unseen = np.split(detector.frames(CLIPS[0]), [TUNING_FRAMES])
    configs = workloads.cache / "yolox_nano-video.txt"
    job, images = tuned.Job(detector.model, 1, 20, 3), Images(known, np.zeros(0, np.int64), known)
    if not configs.exists():
        tuned.tune(command, workloads, job, images, configs, "--sequence")
    engines: dict[str, Engine] = {"untuned": detector.reusing()}
    for point in leeway.Configs(configs).front("speedup"):
        if "reuse" in point.name and point.loss_interval:
            title = f"{point.name}: stated {point.loss:.1f}, up to {point.loss_interval[1]:.1f}"
            engines[title] = detector.reusing(configs, point.name)
    engines["one frame in 3"] = skipping(create(detector.exact), 3)
    engines["an input of 192"] = detector.shrunk(192)
    score = detector.scorer(unseen)
    rows = rows_against_peers(detector, unseen, engines, score)
    rows.append(
        ["exact, with noise of one level", "", "", "", score(with_noise(create(detector.exact)))]
    )
    print_table(f"yolox_nano on {CLIPS[0]}, after the tuned frames", (*header, "mAP lost"), rows)

    rows = [falling_row(detector, configs, unseen, score) for _ in range(3)]
    title = "Under a simulated clock that falls to a quarter"
    print_table(title, ("Deadline", "Late", "Deferring tiles", "mAP lost"), rows)

    for camera, clips, loss in (
        (detector, CLIPS[1:], "mAP lost"),
        (classifier, CLIPS, "Other class, %"),
    ):
        rows = []
        for clip in clips:
            frames = camera.frames(clip)[:210]
            engine = create(replace(camera.exact, precision="int16", sequence=True))
            rows += rows_against_peers(camera, frames, {clip: engine}, camera.scorer(frames))
        print_table(f"{camera.model}, untuned in int16", ("Clip", *header[1:], loss), rows)

    rows = [fallback_row(camera, camera.frames(CLIPS[0])) for camera in (detector, classifier)]
    print_table("A cut at every frame", ("Model", "Time against the dense path"), rows)
