"""Small ONNX models for tests, written by hand or grown at random."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self, opset=18, seed=0, **inputs):
        self.opset, self.inputs = opset, inputs
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.types = [], [], None

    def floats(self, *shape, low=-1.0, high=1.0):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, choices):
        return choices[self.between(0, len(choices) - 1)]

    def operand(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind, *inputs, outputs=1, **attributes):
        name = f"{kind}{len(self.nodes)}"
        names = [f"{name}.{i}" for i in range(outputs)]
        operands = [self.operand(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, operands, names, name, **attributes))
        return names if outputs > 1 else names[0]

    def typed(self, **types):
        """Gives inputs other types than float, and leaves those of the outputs to inference."""
        self.types = {
            name: helper.np_dtype_to_tensor_dtype(np.dtype(t)) for name, t in types.items()
        }
        return self

    def model(self, *outputs):
        def port(name, shape=None):
            if self.types is not None and name not in self.inputs:
                return helper.make_empty_tensor_value_info(name)
            kind = (self.types or {}).get(name, TensorProto.FLOAT)
            return helper.make_tensor_value_info(name, kind, shape)

        inputs = [port(name, shape) for name, shape in self.inputs.items()]
        graph = helper.make_graph(
            self.nodes, "test", inputs, list(map(port, outputs)), self.constants
        )
        domains = {node.domain for node in self.nodes} & {"com.microsoft"}
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(d, 1) for d in domains),
        ]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return model if self.types is None else onnx.shape_inference.infer_shapes(model)

    def save(self, *outputs, **options):
        onnx.save(self.model(*outputs), "model.onnx", **options)
        return "model.onnx"


class RandomNetwork(Graph):
    """Each layer takes a tensor of rank 4 and its sizes after the first, and gives a new one."""

    def __init__(self, seed):
        super().__init__(seed=seed)
        self.inputs = {"x": ["N", *(self.between(2, 9) for _ in range(3))]}
        self.tensors = ["x"]
        layers = [getattr(self, name) for name in dir(self) if name.startswith("layer_")]
        for _ in range(self.between(3, 10)):
            x = self.tensors[-1] if self.between(0, 4) else self.pick(self.tensors)
            self.tensors.append(self.pick(layers)(x, self.sizes(x)))
        self.outputs = sorted({self.tensors[-1], self.pick(self.tensors[1:])})

    def sizes(self, x):
        if x in self.inputs:
            return self.inputs[x][1:]
        inferred = onnx.shape_inference.infer_shapes(self.model(x), data_prop=True)
        return [dim.dim_value for dim in inferred.graph.output[0].type.tensor_type.shape.dim[1:]]

    def layer_conv(self, x, sizes):
        size, groups = self.pick([1, 2, 3, 3]), self.pick([1, 1, sizes[0]])
        filters = groups * self.between(1, 9 if groups == 1 else 2)
        weights = self.floats(filters, sizes[0] // groups, size, size) / np.float32(size)
        padding = self.pick(
            [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": [1, 2, 1, 0]}]
        )
        strides = [self.pick([1, 1, 2])] * 2
        bias = [self.floats(filters)] * self.between(0, 1)
        return self.op("Conv", x, weights, *bias, group=groups, strides=strides, **padding)

    def layer_residual(self, x, sizes):
        y = self.op("Conv", x, self.floats(sizes[0], sizes[0], 3, 3) / np.float32(4), pads=[1] * 4)
        y = self.pick([self.layer_norm, self.layer_arithmetic, self.layer_activation])(y, sizes)
        return self.layer_activation(self.op("Add", *self.pick([(x, y), (y, x)])), sizes)

    def layer_pool(self, x, sizes):
        window = {"kernel_shape": [min(size, 3) for size in sizes[1:]], "strides": [2, 1]}
        pads = [int(size > 1) for size in sizes[1:]] * 2
        return self.op(self.pick(["MaxPool", "AveragePool"]), x, pads=pads, **window)

    def layer_norm(self, x, sizes):
        parts = [self.floats(sizes[0]) for _ in range(3)]
        return self.op("BatchNormalization", x, *parts, self.floats(sizes[0], low=0.5))

    def layer_arithmetic(self, x, sizes):
        shape = [self.pick([1, 1, size]) for size in sizes][self.between(0, 3) :]
        constant = self.floats(*shape, low=0.5)
        kind = self.pick(["Add", "Sub", "Mul", "Div", "Max", "PRelu"])
        swap = kind not in ("Div", "PRelu") and self.between(0, 1)
        return self.op(kind, *((constant, x) if swap else (x, constant)))

    def layer_activation(self, x, _sizes):
        return self.op(self.pick(["Relu", "Tanh", "LeakyRelu", "HardSwish", "Erf", "Neg"]), x)

    def layer_gate(self, x, _sizes):
        if self.between(0, 1):
            slope = self.pick([1 / 6, 0.2])
            gate = self.op("HardSigmoid", x, alpha=slope) if self.between(0, 1) else None
            return self.op("Mul", gate or self.op("Sigmoid", x), x)
        gate = self.op("Erf", self.op("Div", x, self.pick([2**0.5, 2**0.5, 1.5])))
        factors = [x, self.op("Add", gate, self.pick([1.0, 1.0, 2.0])), self.pick([0.5, 0.5, 0.7])]
        self.random.shuffle(factors)
        return self.op("Mul", self.op("Mul", *factors[:2]), factors[2])

    def layer_transpose(self, x, _sizes):
        return self.op("Transpose", x, perm=[0, *map(int, self.random.permutation(3) + 1)])

    def layer_reshape(self, x, sizes):
        a, b, c = sizes
        shape = self.pick([[a * b, 1, c], [a, c, b], [1, a, b * c], [c, b, a], [a * b * c, 1, 1]])
        return self.op("Reshape", x, [0, *shape]) if max(shape) < 200 else self.op("Identity", x)

    def layer_pad(self, x, _sizes):
        pads = [0, self.pick([0, 0, 1]), 1, self.between(0, 2), 0, 0, self.between(0, 2), 1]
        mode, value = self.pick(
            [("constant", 0.0), ("constant", 0.0), ("constant", 1.5), ("edge", 0.0)]
        )
        padded = self.op("Pad", x, pads, value, mode=mode)
        return self.layer_conv(padded, self.sizes(padded)) if self.between(0, 1) else padded

    def layer_slice(self, x, _sizes):
        start, end, step = self.pick([(0, 2**62, 2), (-1, -(2**62), -1), (-2, 100, 1)])
        return self.op("Slice", x, [start], [end], [self.between(1, 3)], [step])

    def layer_concat(self, x, sizes):
        return self.op("Concat", x, self.layer_arithmetic(x, sizes), axis=self.between(1, 3))

    def layer_along_axes(self, x, _sizes):
        axes = self.pick([[2, 3], [1], [1, 3], [-1]])
        if self.between(0, 1):
            return self.op("Softmax", x, axis=axes[0])
        return self.op("Mul", x, self.op(self.pick(["ReduceMean", "ReduceMax"]), x, axes))

    def layer_enlarge(self, x, sizes):
        if max(sizes[1:]) > 12:
            return self.op(
                "InstanceNormalization",
                x,
                self.floats(sizes[0]),
                self.floats(sizes[0]),
                epsilon=0.1,
            )
        if self.between(0, 1):
            return self.op(
                "Resize", x, "", np.float32([1, 1, 2, 2]), mode=self.pick(["nearest", "linear"])
            )
        size = self.between(2, 4)
        weights = self.floats(sizes[0], self.between(1, 5), size, size) / np.float32(2)
        return self.op("ConvTranspose", x, weights, strides=[2, 2], pads=[(size - 1) // 2] * 4)

    def layer_product(self, x, sizes):
        if self.between(0, 2) == 0:
            return self.op("MatMul", self.op("Tanh", x), self.op("Transpose", x, perm=[0, 1, 3, 2]))
        return self.op("MatMul", x, self.floats(sizes[2], self.between(1, 9)))
