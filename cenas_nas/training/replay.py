"""A training step as a CUDA graph, which launches all of its kernels in one call."""

from collections.abc import Callable

import torch
from torch import Tensor

STEPS_BEFORE_CAPTURE = 3
STEPS_AHEAD = 8  # of the GPU, at most, so that the host's clock tells how far training has come


class Replay:
    """Runs a step a few times, then captures it and replays it.

    It is handed the step at each call. If it kept a trainer's method, the two would form a cycle, and the graph and
    the images would stay on the GPU until the garbage collector happened to run.
    """

    def __init__(self) -> None:
        self.calls = 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.done = [torch.cuda.Event() for _ in range(STEPS_AHEAD)]

    def __call__(self, step: Callable[..., None], *batch: Tensor) -> None:
        if self.calls < STEPS_BEFORE_CAPTURE:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                step(*batch)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            if self.calls == STEPS_BEFORE_CAPTURE:
                self.batch = [tensor.clone() for tensor in batch]
                with torch.cuda.graph(self.graph, stream=self.stream):
                    step(*self.batch)
            oldest = self.done[self.calls % STEPS_AHEAD]
            oldest.synchronize()  # never drains the GPU, which still has the later steps queued
            for captured, tensor in zip(self.batch, batch, strict=True):
                captured.copy_(tensor)
            self.graph.replay()
            oldest.record()
        self.calls += 1
