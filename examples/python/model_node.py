"""Runs a model with one input on each message of "frames", and publishes its outputs on "results".

usage: model_node.py MODEL.onnx DEVICE
"""

import sys

import tensorbus as tb

path, device = sys.argv[1:]
model = tb.Model(path, device)
stream = tb.Stream(device)

with tb.Publisher("results", device=device) as results, tb.Subscriber("frames") as frames:
    for frame in frames:
        outputs = model.run(frame.tensor, stream=stream)
        results.send(outputs, stream=stream, stamp_ns=frame.stamp_ns, frame_id=frame.frame_id)
        stream.synchronize()  # Take the next frame only when the GPU is ready for it.
