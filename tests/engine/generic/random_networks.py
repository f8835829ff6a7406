"""Seeded small convolutional networks, whose batch and picture sizes are open."""

from dataclasses import dataclass

import numpy as np
from graphs import ints, model, node


@dataclass(frozen=True)
class Image:
    name: str
    channels: int
    size: int  # Images with the same number have the same height and width.


class Network:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.sizes = [], {}, 0
        channels = self.pick(1, 3, 4, 18)
        self.channels_last = self.pick(False, False, True)
        self.input_channels = channels
        x = self.add("Transpose", "x", perm=[0, 3, 1, 2]) if self.channels_last else "x"
        self.images = [self.conv(Image(x, channels, 0))]
        blocks = [self.unit] * 4 + [self.residual] * 2
        blocks += [self.excite, self.pool, self.split, self.merge, self.pad, self.shuffle]
        for _ in range(self.pick(4, 6, 8)):
            self.images.append(self.pick(*blocks)(self.images[-1]))
        self.outputs = [self.head(self.images[-1]), self.pick(*self.images).name]

    def feed(self, batch, height, width):
        x = self.random.standard_normal((batch, self.input_channels, height, width), np.float32)
        return {"x": np.ascontiguousarray(x.transpose(0, 2, 3, 1)) if self.channels_last else x}

    def model(self, outputs=None):
        open_axes = (0, 1, 2) if self.channels_last else (0, 2, 3)
        outputs = " ".join(outputs or self.outputs)
        return model(self.nodes, self.feed(1, 9, 9), self.weights, outputs, 19, open_axes)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = value
        return name

    def normal(self, *shape, scale=1.0):
        return self.constant(np.float32(self.random.standard_normal(shape) * scale))

    def positive(self, *shape):
        return self.constant(np.float32(self.random.uniform(0.5, 1.5, shape)))

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(node(op, " ".join(inputs), " ".join(names), **attributes))
        return names[0] if outputs == 1 else names

    def resized(self, name, channels):
        self.sizes += 1
        return Image(name, channels, self.sizes)

    def conv(self, x, channels=None, keeps_size=False):
        outputs = channels or self.pick(3, 8, 16, 20, 24, 70, x.channels, x.channels)
        common = int(np.gcd(x.channels, outputs))
        groups = self.pick(1, common, common if outputs == x.channels else 2 - common % 2)
        kernel = self.pick([1, 1], [3, 3], [3, 3], [3, 3], [5, 5], [7, 7], [1, 4], [2, 3])
        dilations = self.pick([1, 1], [1, 1], [1, 1], [2, 2], [1, 3])
        reach = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
        keeps_size = keeps_size or self.pick(False, True)
        before = [int(self.random.integers(each + 1)) for each in reach]
        after = [each - first for each, first in zip(reach, before, strict=True)]
        settings = {"group": groups, "dilations": dilations, "pads": before + after}
        if not keeps_size:
            settings["strides"] = self.pick([2, 2], [2, 2], [1, 2], [3, 1], [1, 1])
            settings["pads"][self.pick(0, 1, 2, 3)] += self.pick(0, 0, 3)
        if dilations == [1, 1] and self.pick(False, False, True):
            settings["auto_pad"] = self.pick("SAME_UPPER", "SAME_LOWER")
            del settings["pads"]
        shape = (outputs, x.channels // groups, *kernel)
        operands = [x.name, self.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)]
        operands += self.pick([], [self.normal(outputs)])
        y = self.add("Conv", *operands, **settings)
        return Image(y, outputs, x.size) if keeps_size else self.resized(y, outputs)

    def normalize(self, x):
        channels, y = x.channels, x.name
        kind = self.pick("none", "batch", "batch", "parts")
        if kind == "batch":
            vectors = [self.normal(channels) for _ in range(3)] + [self.positive(channels)]
            y = self.add("BatchNormalization", y, *vectors)
        elif kind == "parts":
            y = self.add("Mul", self.positive(1, channels, 1, 1), y)
            y = self.add("Add", y, self.normal(channels, 1, 1))
        return Image(y, channels, x.size)

    def activate(self, x):
        def number(value):
            return self.constant(np.float32(value))

        def spelled_hard_swish():
            clipped = self.add("Clip", self.add("Add", y, number(3)), number(0), number(6))
            return self.add("Div", self.add("Mul", y, clipped), number(6))

        y = x.name
        make = self.pick(
            lambda: y,
            lambda: self.add("Relu", y),
            lambda: self.add(self.pick("Relu", "HardSwish", "Sigmoid", "Tanh"), y),
            lambda: self.add("Clip", y, number(self.pick(0, -1)), number(2)),
            lambda: self.add(self.pick("LeakyRelu", "HardSigmoid"), y, alpha=0.3),
            lambda: self.add("Mul", y, self.add("Sigmoid", y)),
            lambda: self.add("Mul", self.add("HardSigmoid", y, alpha=self.pick(1 / 6, 0.2)), y),
            lambda: self.add("PRelu", y, self.normal(x.channels, 1, 1, scale=0.3)),
            spelled_hard_swish,
        )
        return Image(make(), x.channels, x.size)

    def unit(self, x, **settings):
        return self.activate(self.normalize(self.conv(x, **settings)))

    def residual(self, x):
        y = self.normalize(self.conv(x, x.channels, keeps_size=True))
        y = self.pick(lambda: y, lambda: self.activate(y))()
        operands = self.pick((x.name, y.name), (y.name, x.name))
        total = self.add(self.pick("Add", "Add", "Sub"), *operands)
        return self.activate(Image(total, x.channels, x.size))

    def excite(self, x):
        mean = self.pick(
            lambda: self.add(self.pick("GlobalAveragePool", "GlobalMaxPool"), x.name),
            lambda: self.add("ReduceMean", x.name, self.constant(ints(-1, 2))),
        )()
        gate = self.conv(self.resized(mean, x.channels), x.channels, keeps_size=True)
        y = self.add(self.pick("Mul", "Mul", "Add"), x.name, self.activate(gate).name)
        return Image(y, x.channels, x.size)

    def pool(self, x):
        settings = {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "strides": [self.pick(1, 2), 2]}
        op, more = self.pick(
            ("MaxPool", {"ceil_mode": self.pick(0, 1)}),
            ("AveragePool", {"count_include_pad": self.pick(0, 1)}),
        )
        return self.resized(self.add(op, x.name, **settings, **more), x.channels)

    def split(self, x):
        if x.channels < 2:
            return self.unit(x)
        sizes = ints(x.channels // 2, x.channels - x.channels // 2)
        kept, rest = self.add("Split", x.name, self.constant(sizes), outputs=2, axis=1)
        y = self.unit(Image(rest, int(sizes[1]), x.size), keeps_size=True)
        joined = self.add("Concat", kept, y.name, rest, axis=self.pick(1, -3))
        return Image(joined, x.channels + y.channels, x.size)

    def merge(self, x):
        """As a detector joins a coarse image to a finer one."""
        fine = self.pick(*self.images)
        front = self.add("Shape", x.name, end=2)
        sizes = self.add("Concat", front, self.add("Shape", fine.name, start=2), axis=0)
        grown = self.add("Resize", x.name, "-", "-", sizes, mode=self.pick("nearest", "linear"))
        joined = self.add("Concat", grown, fine.name, axis=1)
        return self.unit(Image(joined, x.channels + fine.channels, fine.size))

    def pad(self, x):
        mode = self.pick("constant", "constant", "edge")
        y = self.add("Pad", x.name, self.constant(ints(0, 0, 1, 0, 0, 0, 2, 1)), mode=mode)
        if self.pick(False, True):
            limits = [ints(1), ints(1000), ints(2), ints(2)]
            y = self.add("Slice", y, *map(self.constant, limits))
        return self.unit(self.resized(y, x.channels))

    def shuffle(self, x):
        """Nodes that need the channels first."""
        y = self.add("Transpose", x.name, perm=[0, 1, 3, 2])
        rows = self.add("Reshape", y, self.constant(ints(0, 0, -1)))
        y = self.add("Reshape", self.add("Neg", rows), self.add("Shape", x.name))
        return self.residual(Image(y, x.channels, x.size))

    def head(self, x):
        if self.pick(False, False, True):
            return self.add("Transpose", self.unit(x).name, perm=[0, 2, 3, 1])
        rows = self.pick(
            lambda: self.add("Flatten", self.add("GlobalAveragePool", x.name)),
            lambda: self.add("ReduceMean", x.name, self.constant(ints(2, 3)), keepdims=0),
        )()
        scale = x.channels**-0.5
        if self.pick(False, True):
            weights = self.normal(11, x.channels, scale=scale)
            return self.add("Gemm", rows, weights, self.normal(11), transB=1)
        product = self.add("MatMul", rows, self.normal(x.channels, 11, scale=scale))
        return self.add("Softmax", self.add("Add", product, self.normal(11)))
