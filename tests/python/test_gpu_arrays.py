"""The binding inside an application that uses the GPU itself. The GPU's module is preloaded."""

import ctypes
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import leeway
from graphs import Graph

MODULE = os.environ["LEEWAY_GPU_MODULE"]
cuda, driver = ctypes.CDLL(MODULE), ctypes.CDLL("libcuda.so.1")
PER_THREAD_STREAM, ANY_DIRECTION = ctypes.c_void_p(2), 4


@pytest.fixture(autouse=True)
def context(tmp_path, monkeypatch):
    """The application's, which must still be current after the test."""
    monkeypatch.chdir(tmp_path)
    own, found = ctypes.c_void_p(), ctypes.c_void_p()
    leeway.get_device()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(own), 0) == 0
    assert driver.cuCtxPushCurrent_v2(own) == 0
    yield own
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(found)) == 0
    assert found.value == own.value


class Array:
    """A copy on the GPU, which DLPack describes with the layout of the host's array."""

    def __init__(self, values):
        self.values = np.array(values)
        self.address = ctypes.c_void_p()
        assert cuda.cudaMalloc(ctypes.byref(self.address), self.bytes) == 0
        self.copy(self.address, ctypes.c_void_p(self.values.ctypes.data))

    @property
    def bytes(self):
        return ctypes.c_size_t(self.values.nbytes)

    def copy(self, to, source):
        assert cuda.cudaMemcpyAsync(to, source, self.bytes, ANY_DIRECTION, PER_THREAD_STREAM) == 0
        assert cuda.cudaStreamSynchronize(PER_THREAD_STREAM) == 0

    def fetch(self):
        self.copy(ctypes.c_void_p(self.values.ctypes.data), self.address)
        return self.values

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.stream, capsule = stream, self.values.__dlpack__()
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_void_p.from_address(tensor).value = self.address.value
        return capsule


def make_model(ending="plain"):
    g = Graph(x=["N", 3, 10, 12])
    x = g.op("Atan", "x") if ending == "starts on the CPU" else "x"
    y = g.op("Relu", g.op("Conv", x, g.floats(8, 3, 3, 3), g.floats(8)))
    y = g.op("Flatten", g.op("GlobalAveragePool", y))
    if ending == "depends on the data":
        y = g.op("NonZero", y)
    g.save(g.op("Atan", y) if ending == "ends on the CPU" else y)
    return g.floats(3, 3, 10, 12)


def sessions(**options):
    return (leeway.InferenceSession("model.onnx", device=d, **options) for d in ("cuda", "cpu"))


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "kind", ["plain", "starts on the CPU", "ends on the CPU", "depends on the data"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
def test_operands_stay_on_the_gpu(kind, dtype):
    x = (np.abs(make_model(kind)) * 9).astype(dtype)
    gpu, cpu = sessions()
    expected, name = cpu.run(None, x)[0], gpu.get_outputs()[0].name
    for feed in (Array(x), x):
        room = Array(np.zeros_like(expected))
        assert gpu.run(None, {"x": feed}, out={name: room})[0] is room
        assert_same(room.fetch(), expected)
    assert_same(gpu.run(None, Array(x))[0], expected)


def test_a_config_on_the_cpu_takes_them_too():
    x = make_model()
    blocks = (
        f"+++++\n{d} {1 + i} 1 0 {i}\n1 {d} conv fp32 1\n-----\n"
        for i, d in enumerate(["gpu", "cpu"])
    )
    Path("c.txt").write_text("leeway-config 1\n" + "".join(blocks))
    session = leeway.InferenceSession("model.onnx", "c.txt", batch=3)
    expected, name = session.run(None, x)[0], session.get_outputs()[0].name
    for choose in (lambda: session.use("cpu"), lambda: session.set_policy("refine")):
        choose()
        room = Array(np.zeros_like(expected))
        session.run(None, Array(x), out={name: room})
        assert_same(room.fetch(), expected)


def test_an_io_binding_takes_addresses_and_a_stream():
    x = make_model()
    gpu, cpu = sessions()
    expected = cpu.run(None, x)[0]
    source, room, binding = Array(x), Array(np.zeros_like(expected)), gpu.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, source.address.value)
    binding.bind_ortvalue_output(gpu.get_outputs()[0].name, leeway.OrtValue.from_dlpack(room))
    gpu.run_with_iobinding(binding, cuda_stream=PER_THREAD_STREAM.value)
    assert_same(room.fetch(), expected)
    assert binding.get_outputs()[0].data_ptr() == room.address.value
    gpu.run(None, source, cuda_stream=PER_THREAD_STREAM.value)
    assert source.stream == PER_THREAD_STREAM.value


def test_what_does_not_fit_is_refused():
    x = make_model()
    gpu, cpu = sessions()
    name = gpu.get_outputs()[0].name
    with pytest.raises(leeway.InvalidError, match="no GPU"):
        cpu.run(None, Array(x))
    with pytest.raises(leeway.InvalidError, match="contiguous"):
        gpu.run(None, Array(np.asfortranarray(x)))
    with pytest.raises(leeway.InvalidError, match="its buffer has 32"):
        gpu.run(None, x, out={name: Array(np.zeros((1, 8), np.float32))})
    with pytest.raises(leeway.InvalidError, match="its room is int32"):
        gpu.run(None, x, out={name: Array(np.zeros((3, 8), np.int32))})


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize(
    "frames",
    [
        leeway.IMAGENET,
        leeway.Frames(fit="letterbox", fill=114, filter="linear", model_takes_bgr=True),
        leeway.Frames(fit="stretch", crop=(2, 1, 5, 4)),
    ],
)
def test_frames_are_converted_as_on_the_cpu(frames, channels):
    g = Graph(x=["N", 3, 10, 12])
    g.save(g.op("Neg", "x"))
    gpu, cpu = sessions(frames=frames)
    random = np.random.default_rng(0)
    pictures = [
        random.integers(0, 256, (*size, *channels), np.uint8) for size in ((47, 90), (9, 7))
    ]
    expected = cpu.run_frames(pictures[0][::-1], pictures[1], bgr=True)[0]
    for second in (pictures[1], Array(pictures[1])):
        assert_same(gpu.run_frames(pictures[0][::-1], second, bgr=True)[0], expected)


def test_nothing_is_captured_during_batches(context):
    """A capture would make the other thread's cudaDeviceSynchronize() fail."""
    x = make_model()
    session = leeway.InferenceSession("model.onnx", device="cuda")
    codes, is_done = set(), threading.Event()

    def synchronise():
        driver.cuCtxPushCurrent_v2(context)
        while not is_done.is_set():
            codes.add(cuda.cudaDeviceSynchronize())

    thread = threading.Thread(target=synchronise)
    thread.start()
    for samples in (3, 2, 1) * 5:
        session.run(None, x[:samples])
    is_done.set()
    thread.join()
    assert codes == {0}
    session.prepare()
    assert_same(session.run(None, x[:1])[0], session.run(None, x)[0][:1])
