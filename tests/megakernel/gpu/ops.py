"""Ops that the GPU rings' tests share. They use 32 bits, which every adapter has."""

import numpy as np

import tunewright as tw


@tw.kernel
def axpy(x, y, a):
    for i in tw.tiles(len(x), size=64):
        y[i] += a * x[i]


@tw.kernel
def gather(x, positions, out):
    for i in tw.tiles(len(out), size=4):
        out[i] = x[positions[i]]


@tw.kernel
def note(log, name):
    """Appends to the log, whose first element counts the others."""
    log[tw.atomic_add(log, 0, 1) + 1] = name


@tw.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


OPS = [axpy, gather, note, softmax]
TWO = np.float32(2)


def new_log(size=63):
    return np.zeros(size + 1, np.int32)


def entries(log):
    words = np.asarray(log)
    return words[1 : words[0] + 1].tolist()


def ramp(length=200):
    return np.arange(length, dtype=np.float32)
