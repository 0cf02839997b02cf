"""Transformer blocks as exporters spell them, and a small ViT that NumPy computes too."""

import numpy as np

from graphs import Graph

HEADS, SIZE = 4, 32
WIDTH = HEADS * SIZE


class Transformer(Graph):
    def dense(self, x, depth, columns):
        weights = self.floats(depth, columns) * np.float32(2 / depth**0.5)
        return self.op("Add", self.op("MatMul", x, weights), self.floats(columns) / 4)

    def split_heads(self, x, heads=HEADS, perm=(0, 2, 1, 3)):
        return self.op("Transpose", self.op("Reshape", x, [0, 0, heads, SIZE]), perm=perm)

    def join_heads(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def contrib(self, kind, *inputs, **attributes):
        return self.op(kind, *inputs, domain="com.microsoft", **attributes)


def norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


def merge_tokens(x, keys, sizes, count):
    """Gives the merged tokens, their sizes, and each old token's row among them."""
    metric = keys.mean(0)
    metric /= np.linalg.norm(metric, axis=-1, keepdims=True)
    scores = metric[::2] @ metric[1::2].T
    merged = 1 + np.argsort(-scores[1:].max(1), kind="stable")[:count]
    remains = np.ones(len(x), bool)
    remains[2 * merged] = False
    rows = np.cumsum(remains) - 1
    rows[2 * merged] = rows[2 * scores[merged].argmax(1) + 1]
    members = (rows == np.arange(remains.sum())[:, None]) * sizes
    return members @ x / members.sum(1, keepdims=True), members.sum(1), rows


class Vit(Transformer):
    """Three blocks on a class token and 6x6 patches. Its layers are listed in `ops`."""

    BLOCKS, GRID, PATCH = 3, 6, 4

    def __init__(self, fused_qkv):
        side = self.GRID * self.PATCH
        super().__init__(x=[1, 3, side, side])
        self.fused_qkv, self.projections, self.ops = fused_qkv, [], ["conv fp32 0"]
        self.patches = self.floats(WIDTH, 3, self.PATCH, self.PATCH) / 4
        self.first, self.places = self.floats(1, 1, WIDTH), self.floats(1, 1 + self.GRID**2, WIDTH)
        shapes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 2 * WIDTH), (2 * WIDTH, WIDTH)
        self.blocks = [
            [self.floats(*shape) * np.float32(2 / shape[0] ** 0.5) for shape in shapes]
            for _ in range(self.BLOCKS)
        ]

    def layer(self, x, weights):
        self.ops.append("mul fp32 0")
        return self.op("MatMul", x, weights)

    def write(self, classifies):
        x = self.op("Conv", "x", self.patches, strides=[self.PATCH] * 2)
        x = self.op("Transpose", self.op("Reshape", x, [1, WIDTH, self.GRID**2]), perm=[0, 2, 1])
        x = self.op("Add", self.op("Concat", self.first, x, axis=1), self.places)
        ones = np.ones(WIDTH, np.float32)
        for qkv, out, up, down in self.blocks:
            y = self.op("LayerNormalization", x, ones)
            if self.fused_qkv:
                y = self.op("Reshape", self.layer(y, qkv), [1, -1, 3, HEADS, SIZE])
                y = self.op("Transpose", y, perm=[2, 0, 3, 1, 4])
                q, k, v = (self.op("Gather", y, np.int64(i)) for i in range(3))
            else:
                q, k, v = (self.split_heads(self.layer(y, w)) for w in np.split(qkv, 3, 1))
            scores = self.layer(q, self.op("Transpose", k, perm=[0, 1, 3, 2]))
            y = self.layer(self.op("Softmax", self.op("Mul", scores, SIZE**-0.5), axis=-1), v)
            self.projections.append(len(self.ops))
            x = self.op("Add", x, self.layer(self.join_heads(y), out))
            y = self.op("Relu", self.layer(self.op("LayerNormalization", x, ones), up))
            x = self.op("Add", x, self.layer(y, down))
        return self.save(self.op("Gather", x, np.int64(0), axis=1) if classifies else x)

    def compute(self, image, merged=0, places=None):
        """All the tokens of the full grid, or with `places`, of the image's own."""
        grid = image.shape[-1] // self.PATCH
        patches = image.reshape(3, grid, self.PATCH, grid, self.PATCH).astype(np.float64)
        x = np.einsum("cyixj,fcij->yxf", patches, self.patches).reshape(-1, WIDTH)
        x = np.concatenate([self.first[0], x]) + (self.places[0] if places is None else places)
        sizes, rows = np.ones(len(x)), np.arange(len(x))
        for qkv, out, up, down in self.blocks:
            q, k, v = (norm(x) @ qkv).reshape(-1, 3, HEADS, SIZE).transpose(1, 2, 0, 3)
            weights = np.exp(q @ k.transpose(0, 2, 1) / SIZE**0.5) * sizes
            mixed = weights / weights.sum(-1, keepdims=True) @ v
            x = x + mixed.transpose(1, 0, 2).reshape(-1, WIDTH) @ out
            x, sizes, new_rows = merge_tokens(x, k, sizes, merged)
            rows = new_rows[rows]
            x = x + np.maximum(norm(x) @ up, 0) @ down
        return x[rows]
