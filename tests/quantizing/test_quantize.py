"""Whole networks. The numpy reference judges them, on samples that the quantiser never saw."""

import tracemalloc

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.layers.dynamic_range import hybrid_product
from neonsmith.quantizing import equalizing
from tests.quantizing.networks import arrays, blocks, chain, relative_error, weights

pytestmark = pytest.mark.usefixtures("mac")


def numbers(network):
    return {layer.name: layer.numbers for layer in network.report.layers}


def test_all_between_the_products_is_integer_and_the_ends_are_as_they_were():
    network = blocks()
    result = ns.quantize(network, arrays(network))
    assert set(numbers(result).values()) == {"int8"}
    assert [(x.name, x.info) for x in result.graph.inputs] == [(x.name, x.info) for x in network.graph.inputs]
    assert result.graph.outputs["map"].info == network.graph.outputs["map"].info
    kinds = {type(node.layer).__name__ for node in result if node.output.dtype == np.int8}
    assert kinds >= {"Convolution2d", "DepthwiseConvolution2d", "ElementwiseBinary", "Concat", "Pooling2d"}
    error = relative_error(result, network)
    assert error < 0.03
    assert 0.3 * error**2 < result.report.loss < 10 * error**2  # which weighs each channel by its own variance


def test_the_order_of_the_samples_and_their_repeats_change_no_byte():
    network = chain(count=2)
    samples = arrays(network, 15)
    assert ns.quantize(network, samples) == ns.quantize(network, samples[::-1] + samples[:3])


def test_equalising_saves_small_channels(monkeypatch):
    network = blocks(uneven=100)
    equalised = relative_error(ns.quantize(network, arrays(network), max_loss=1), network)
    monkeypatch.setattr(equalizing, "_POWERS", (0,))
    assert equalised < 0.4 * relative_error(ns.quantize(network, arrays(network), max_loss=1), network)


def test_a_channel_that_wakes_in_one_sample_warns_against_enlarging_those_that_sleep():
    extents = equalizing.Extents()
    for sample in range(10):
        extents.add(np.float32([[6, 0.1, 0.1 + 5.9 * (sample == 3)]]))
    assert extents.shares().tolist() == [1, 1, 1]


def test_only_the_harmful_layer_is_kept():
    network = chain(fragile=[3])
    assert relative_error(ns.quantize(network, arrays(network), max_loss=1), network) > 0.3
    result = ns.quantize(network, arrays(network))
    (kept,) = result.report.kept
    assert kept.name == "layer3" and kept.harm > 0.9 and "of the loss" in kept.reason
    assert relative_error(result, network) < 0.1


def test_16_bits_serve_where_they_are_faster_than_float():
    network, generator = ns.Network(), np.random.default_rng(0)
    x = network.input("x", (1, 512))
    offsets = np.float32(100 * generator.choice([-1, 1], 512))
    matrix = weights(generator, 512, 512)
    x = network.add(layers.FullyConnected(), network.add(layers.Addition(), x, offsets), matrix, -matrix @ offsets)
    for _ in range(2):
        x = network.add(layers.FullyConnected(), x, weights(generator, 512, 512))
    network.output("y", x)
    result = ns.quantize(network, arrays(network, 60), "cortex-a53")
    assert list(numbers(result).values()) == ["int16", "int8", "int8"]
    assert relative_error(result, network) < 0.1


def test_a_network_that_is_fragile_all_over_is_refused():
    network = chain(fragile=range(5))
    with pytest.raises(ns.LossError, match="The limit of 1% cannot be met") as raised:
        ns.quantize(network, arrays(network))
    assert raised.value.report.loss > 0.01


def test_a_dynamic_range_original_is_not_credited_with_the_float_score():
    network, generator = ns.Network(), np.random.default_rng(0)
    stored = network.constant(generator.integers(-127, 128, (32, 64), np.int8), ns.Quantization(0.01))
    x = network.input("x", (8, 64))
    network.output("y", hybrid_product(network.add, layers.FullyConnected(), x, stored, asymmetric=False))
    samples = arrays(network)
    (score,) = ns.quantize(network, samples).report.scores
    exact = [sample["x"] @ (0.01 * stored.value.T) for sample in samples]
    errors = [ns.evaluate(network, sample)["y"] - y for sample, y in zip(samples, exact, strict=True)]
    assert 1 - score.before == pytest.approx(np.var(errors) / np.var(exact), rel=0.3)


def test_a_core_without_sdot_gets_weights_for_longer_chains():
    network = chain(count=2, width=256)
    own, other = (ns.quantize(network, arrays(network), cpu) for cpu in ("cortex-a53", "cortex-a76"))
    assert all("chains" in layer.reason for layer in own.report.layers)
    assert not any(layer.reason for layer in other.report.layers)
    fast, slow = (ns.estimate(each, "cortex-a53", threads=1).cycles for each in (own, other))
    assert fast < 0.97 * slow


def test_boxes_in_pixels_never_share_a_scale_with_scores():
    network, generator = ns.Network(), np.random.default_rng(0)
    x = network.add(layers.FullyConnected(), network.input("x", (64, 64)), weights(generator, 64, 64))
    boxes = network.add(layers.FullyConnected(), x, 600 * weights(generator, 16, 64))
    scores = network.add(
        layers.Activation("sigmoid"), network.add(layers.FullyConnected(), x, weights(generator, 16, 64))
    )
    network.output("found", network.add(layers.Concat(1), boxes, scores))
    result, (sample,) = ns.quantize(network, arrays(network)), arrays(network, 1, seed=5)
    assert not result.report.kept
    assert np.abs(ns.evaluate(result, sample)["found"] - ns.evaluate(network, sample)["found"])[:, 16:].max() < 0.03


def test_attention_and_recurrent_layers_stay_whole_and_can_be_saved(tmp_path):
    network, generator = ns.Network(), np.random.default_rng(0)
    x = network.input("x", (4, 8, 64))
    q, k, v = (network.add(layers.FullyConnected(), x, weights(generator, 64, 64) / 2) for _ in range(3))
    shares = network.add(layers.Softmax(), network.add(layers.BatchMatMul(transpose_b=True), q, k))
    x = network.add(layers.BatchMatMul(), shares, v)
    matrices = np.zeros((4, 16), "f"), weights(generator, 16, 64), weights(generator, 16, 16), np.zeros(16, "f")
    network.output("y", network.add(layers.Rnn(), x, *matrices))
    ns.quantize(network, arrays(network)).save(tmp_path / "a.nsn")
    assert 0 < relative_error(ns.load(tmp_path / "a.nsn"), network) < 0.06


def test_a_network_with_state_steps_through_each_sample(tmp_path):
    network, generator = ns.Network(), np.random.default_rng(0)
    total = network.state("total", np.zeros((16, 64), np.float32))
    network.update(total, after := network.add(layers.Addition(), total, network.input("x", (16, 64))))
    network.output("y", network.add(layers.FullyConnected(), after, weights(generator, 64, 64)))
    for number in range(15):
        np.save(tmp_path / f"{number}.npy", np.float32(1 + generator.standard_normal((10, 16, 64))))
    result, states = ns.quantize(network, tmp_path), ({}, {})
    for _ in range(10):  # The sums are then ten times what a first step shows.
        found, wanted = (
            ns.evaluate(n, {"x": np.ones((16, 64), "f")}, s)["y"]
            for n, s in zip((result, network), states, strict=True)
        )
    assert np.abs(found - wanted).max() < 0.05 * wanted.std()


def test_dead_channels_and_tensors_that_are_always_zero_do_no_harm():
    network, generator = ns.Network(), np.random.default_rng(0)
    x, matrix = network.input("x", (16, 64)), weights(generator, 64, 64)
    matrix[:8] *= np.float32([0, 1e-42, 1e-30, 1e-20, 1e-12, 1e-9, 1e-6, 1e-3])[:, None]
    live = network.add(layers.FullyConnected(), x, matrix, np.ones(64, "f"))
    dead = network.add(layers.FullyConnected(bounds=(0, 6)), x, matrix, np.full(64, -99, "f"))
    ends = [
        network.add(layers.FullyConnected(), each, weights(generator, 64, 64), np.ones(64, "f"))
        for each in (live, dead)
    ]
    network.output("y", network.add(layers.Addition(), *ends))
    result = ns.quantize(network, arrays(network))
    assert not result.report.kept and relative_error(result, network) < 0.03


def test_more_samples_take_no_more_memory(tmp_path):
    network, peaks = chain(count=1, width=256), []  # a sample must dwarf the 1 to 2 KB that any file costs
    for count in (20, 20, 200):  # the first imports
        for number, sample in enumerate(arrays(network, count)):
            np.save(tmp_path / f"{number}.npy", sample["x"])
        tracemalloc.start()
        ns.quantize(network, tmp_path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 180 * sample["x"].nbytes / 3  # only their names
