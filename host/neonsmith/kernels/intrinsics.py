"""Prices straight-line vector C by the intrinsics and the functions of kernels_c that it calls."""

import re
from collections import Counter

from neonsmith.cost import Tuning, issue_cycles

IN_ORDER_STALLS = 1.2  # compilers do not hide all of such a core's latencies

# The first pattern that a name matches gives the argument of `issue_cycles` that it counts for.
_CLASSES = {
    r"v(reinterpret|dup|get_|combine|create)": "",
    r"vld": "loads",
    r"vst": "stores",
    r"v(div|sqrt)": "divides",
    r"v(cvt|rnd)|v(q?r?dmulh|mul|ml[as])q\w*_[su]32": "half_rate",
    r"v(q?dm|m)(ull|l[as]l)|v(q?r?dmulh|mul|ml[as])q\w*_[su](8|16)": "widening",
    r"v\w+_f(16|32)$": "multiplies",
    r"v\w+_[su]\d+$": "vector",
}
# The float operations of each function, as compiled. A third as many again copy its constants.
_FLOAT_OPERATIONS = {
    **{"exp_f32x4": 18, "expm1_f32x4": 21, "bounded_exp_f32x4": 12, "log_f32x4": 28, "log1p_f32x4": 40},
    **{"sigmoid_f32x4": 19, "rough_sigmoid_f32x4": 14, "tanh_f32x4": 20, "erf_f32x4": 23, "gelu_f32x4": 15},
    **{"rsqrt_f32x4": 9, "reciprocal_f32x4": 5, "rough_reciprocal_f32x4": 3, "pow_f32x4": 56},
    **{"silu_f16x8": 9, "gelu_f16x8": 7, "sigmoid_f16x8": 20, "tanh_f16x8": 22},
}
_USUAL_OPERATIONS = 22
_OTHER_FUNCTIONS = {
    "multiply_fixed_s32x4": {"half_rate": 1, "vector": 2},
}


def table_look_up(table: str, entries: int, index: str, tuning: Tuning) -> str:
    """Return C that looks up a vector of bytes, on AArch64."""
    joins_by_or = tuning.fma_rate > 1  # which sets the cores from the Cortex-A76 on apart
    return f"look_up_u8x16({table}, {entries}, {joins_by_or:d}, {index})"


def source_cycles(source: str, tuning: Tuning, scalar: float = 0) -> float:
    """Return the cycles of running each call in some C once, beside `scalar` other instructions."""
    counts: Counter[str] = Counter()
    for name, calls in Counter(re.findall(r"\b([a-z]\w+)\(", source)).items():
        for kind, each in _instructions(name).items():
            counts[kind] += calls * each
    for entries in map(int, re.findall(r"look_up_u8x16\([^,]+, (\d+)", source)):
        counts["vector"] += entries // 16 + (entries - 1) // 64  # an instruction takes a turn for each of its registers
    return issue_cycles(tuning, scalar=scalar, **counts) * (IN_ORDER_STALLS if tuning.in_order else 1)


def _instructions(name: str) -> dict[str, int]:
    if name in _OTHER_FUNCTIONS:
        return _OTHER_FUNCTIONS[name]
    if name.endswith(("_f32x4", "_f16x8")):
        operations = _FLOAT_OPERATIONS.get(name, _USUAL_OPERATIONS)
        return {"multiplies": operations, "vector": operations // 3}
    kind = next((kind for pattern, kind in _CLASSES.items() if re.match(pattern, name)), "")
    return {kind: 1} if kind else {}
