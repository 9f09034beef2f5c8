"""Python layers that the tests name in their nets."""

import builtins

import caffe


class Negate(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        self.last_bottom = bottom[0]
        top[0].data[...] = -bottom[0].data

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = -top[0].diff


class Raise(Negate):
    def forward(self, bottom, top):
        raise getattr(builtins, self.param_str)("from the layer")


class NoLayer:
    def __init__(self, param):
        pass
