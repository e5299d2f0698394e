from neonsmith import layers
from neonsmith.graph.tensor import DTYPES
from tests import catalogue

ARM_NN = """
    Activation Addition ArgMinMax BatchMatMul BatchNormalization BatchToSpaceNd BroadcastTo Cast ChannelShuffle
    Comparison Concat Constant ConvertFp16ToFp32 ConvertFp32ToFp16 Convolution2d Convolution3d Debug DepthToSpace
    DepthwiseConvolution2d Dequantize DetectionPostProcess Division ElementwiseBinary ElementwiseUnary FakeQuantization
    Fill Floor FullyConnected Fused Gather GatherNd Input InstanceNormalization L2Normalization LogSoftmax LogicalBinary
    Lstm Map Maximum Mean MemCopy MemImport Merge Minimum Multiplication Normalization Output Pad Permute Pooling2d
    Pooling3d PreCompiled Prelu QLstm Quantize QuantizedLstm Rank Reduce Reshape Resize ReverseV2 ScatterNd Shape Slice
    Softmax SpaceToBatchNd SpaceToDepth Splitter Stack StandIn StridedSlice Subtraction Switch Tile Transpose
    TransposeConvolution2d UnidirectionalSequenceLstm Unmap
"""


def test_every_layer_of_arm_nn_is_there_under_its_name():
    assert not set(ARM_NN.split()) - set(layers.__all__)


def test_every_layer_has_a_sample_that_it_accepts():
    assert {name for dtype in DTYPES for name in catalogue.sample_networks(dtype)} == set(layers.__all__)


def test_the_layer_table_is_up_to_date():
    assert catalogue.PAGE.read_text(encoding="utf-8") == catalogue.page(), "run: python -m tests.catalogue"
