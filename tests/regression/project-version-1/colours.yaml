version: 1
boards: [local]
tags: []
options: [{backends: [portable]}]
threads: [1]
slowdown: 5%
seconds: 0
models:
  colours:
    file: colours.nsn
    shapes: {picture: 1x2x2x3}
    inputs: [colours/red/red.png]
    random_inputs: 2
    mean: 127.5
    scale: 1/127.5
    channel_order: bgr
    sample_rate: 16000
    expected: goldens
    tolerance: {relative: 0.01%, absolute: 1e-6, steps: 0}
    accuracy: {folder: colours, labels: labels.txt, output: scores, top1: 100%, top5: 1}
    budget: {latency_ms: {local: 60000, "*": 1}, memory_mib: 100}
    options: [{backends: [portable], fp16: false, keep_float32: [], fast_math: true, fuse: false, toolchain: zig}]
    threads: [1]
