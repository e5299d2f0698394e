"""Rewrites that give a convolution the form that has the fastest kernel."""

from dataclasses import replace

from neonsmith.layers import BatchToSpaceNd, Convolution2d, DepthwiseConvolution2d, SpaceToBatchNd, Transpose
from neonsmith.rewrites.engine import Replacement, Site, rule

_SWAP_CHANNELS = Transpose((3, 1, 2, 0))


@rule(Convolution2d)
def grouped_to_depthwise(site: Site, layer: Convolution2d) -> Replacement:
    x, weights, *bias = site.inputs
    if layer.groups == 1 or layer.groups != x.shape[3]:
        return None
    depthwise = DepthwiseConvolution2d(layer.stride, layer.padding, layer.dilation, **layer.arithmetic)
    return site.add(depthwise, x, site.add(_SWAP_CHANNELS, weights), *bias)


@rule(DepthwiseConvolution2d)
def one_channel_depthwise_to_convolution(site: Site, layer: DepthwiseConvolution2d) -> Replacement:
    x, weights, *bias = site.inputs
    if x.shape[3] != 1:
        return None
    convolution = Convolution2d(layer.stride, layer.padding, layer.dilation, **layer.arithmetic)
    return site.add(convolution, x, site.add(_SWAP_CHANNELS, weights), *bias)


@rule(BatchToSpaceNd)
def dilate_convolution(site: Site, layer: BatchToSpaceNd) -> Replacement:
    """TensorFlow spells a dilation as a convolution between SpaceToBatchNd and BatchToSpaceNd."""
    convolution = site.inner(site.inputs[0], (Convolution2d, DepthwiseConvolution2d))
    split = site.producer(convolution.inputs[0], SpaceToBatchNd) if convolution else None
    if not convolution or not split or split.layer.block != layer.block or len(layer.block) != 2:
        return None
    if {layer.layout, convolution.layer.layout, split.layer.layout} != {"NHWC"} or convolution.layer.stride != (1, 1):
        return None
    windows = convolution.layer.geometry(*convolution.inputs[:2])
    pads, crops = (given or ((0, 0), (0, 0)) for given in (split.layer.padding, layer.crops))
    padding = tuple(
        (window.before * block + pad[0] - crop[0], window.after * block + pad[1] - crop[1])
        for window, block, pad, crop in zip(windows, layer.block, pads, crops, strict=True)
    )
    dilation = tuple(window.dilation * block for window, block in zip(windows, layer.block, strict=True))
    dilated = replace(convolution.layer, padding=padding, dilation=dilation)
    return site.attempt(dilated, *split.inputs, *convolution.inputs[1:])
