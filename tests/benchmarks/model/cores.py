"""The cores that can be modelled. These figures are apart from configs/, so that no tuning can move the yardstick."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    name: str
    schedule: str | None  # LLVM's scheduling model; None for a53.py
    caches: str  # KiB:ways
    near_miss: float  # cycles lost to a line that comes from the last-level cache
    far_miss: float  # further cycles lost to a line that comes from memory


# Sized as the Raspberry Pi 3, 4 and 5. LLVM's own "cortex-a76" is its A57 model; Neoverse N1 is the A76's twin.
CORES = {
    core.name: core
    for core in (
        Core("cortex-a53", None, "code=32:2,data=32:4,last=512:16", 8, 40),
        Core("cortex-a72", "cortex-a72", "code=48:3,data=32:2,last=1024:16", 3, 22),
        Core("cortex-a76", "neoverse-n1", "code=64:4,data=64:4,last=2048:16", 2, 12),
    )
}
