"""Runs a static Arm Linux program under unicorn: `python unicorn_launcher.py MODEL PROGRAM [ARGUMENT]...`.

It is a script, with a process of its own, since unicorn is under the GPL. It provides the few system calls that
the runner needs to serve the host, and no threads or files.
"""

import os
import queue
import struct
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from unicorn import arm64_const as arm64
from unicorn import arm_const as arm
from unicorn import unicorn_const as constants
from unicorn.unicorn_py3.unicorn import Uc, UcError

PAGE = 4096
STACK_TOP, STACK_BYTES = 0xF000_0000, 8 << 20
HEAP_START = 0x8000_0000
NO_SUCH_CALL, NO_MEMORY = -38, -12
SUPERVISOR_CALL, UNDEFINED_INSTRUCTION = 2, 1
ILLEGAL_INSTRUCTION_STATUS, SEGMENTATION_FAULT_STATUS = 128 + 4, 128 + 11


@dataclass(frozen=True)
class Architecture:
    engine: int
    word: str  # as struct spells it
    stack_pointer: int
    call_number: int
    arguments: tuple[int, ...]
    calls: dict[int, str]


AARCH64 = Architecture(
    constants.UC_ARCH_ARM64,
    "Q",
    arm64.UC_ARM64_REG_SP,
    arm64.UC_ARM64_REG_X8,
    (arm64.UC_ARM64_REG_X0, arm64.UC_ARM64_REG_X1, arm64.UC_ARM64_REG_X2),
    {63: "read", 65: "readv", 66: "writev", 94: "exit", 113: "clock", 215: "munmap", 222: "mmap", 226: "mprotect"},
)
ARM = Architecture(
    constants.UC_ARCH_ARM,
    "I",
    arm.UC_ARM_REG_SP,
    arm.UC_ARM_REG_R7,
    (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2),
    {3: "read", 145: "readv", 146: "writev", 248: "exit", 403: "clock", 91: "munmap", 192: "mmap", 125: "mprotect"}
    | {0xF0005: "set_tls"},
)

# For each of qemu's names: the architecture, unicorn's nearest core, and what Linux would report in AT_HWCAP.
MODELS = {
    "cortex-a53": (AARCH64, arm64.UC_CPU_ARM64_A53, 0x3),
    "cortex-a76": (AARCH64, arm64.UC_CPU_ARM64_MAX, 0x10_1703),
    "cortex-a7": (ARM, arm.UC_CPU_ARM_CORTEX_A7, 0xF_B0C6),
    "cortex-a9": (ARM, arm.UC_CPU_ARM_CORTEX_A9, 0x8_B0C6),
    "arm1176": (ARM, arm.UC_CPU_ARM_CORTEX_A9, 0x80C6),
}


class Linux:
    def __init__(self, model: str) -> None:
        self.architecture, core, self.capabilities = MODELS[model]
        self.cpu = Uc(self.architecture.engine, constants.UC_MODE_ARM, core)
        self.heap = HEAP_START
        self.input: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.unread = memoryview(b"")
        if self.architecture is ARM:  # switch the floating-point unit on
            self.cpu.reg_write(arm.UC_ARM_REG_C1_C0_2, 0xF << 20)
            self.cpu.reg_write(arm.UC_ARM_REG_FPEXC, 1 << 30)

    def run(self, arguments: list[str]) -> None:
        entry = self.load(Path(arguments[0]).read_bytes(), arguments)
        self.cpu.hook_add(constants.UC_HOOK_INTR, self.interrupt)
        threading.Thread(target=self.watch_input, daemon=True).start()
        try:
            self.cpu.emu_start(entry, 0)
        except UcError as error:
            illegal = error.errno == constants.UC_ERR_INSN_INVALID
            os._exit(ILLEGAL_INSTRUCTION_STATUS if illegal else SEGMENTATION_FAULT_STATUS)

    def load(self, image: bytes, arguments: list[str]) -> int:
        """Map an ELF file and its first stack, and return its entry point."""
        word, wide = self.architecture.word, self.architecture is AARCH64
        entry, table, _, _, _, row_bytes, rows = struct.unpack_from(f"<3{word}I3H", image, 24)
        layout = "<I4xQQ8xQQ" if wide else "<III4xII"
        described = [struct.unpack_from(layout, image, table + row * row_bytes) for row in range(rows)]
        segments = [segment for kind, *segment in described if kind == 1]
        base = segments[0][1]
        self.cpu.mem_map(base, pages(max(address + size for _, address, _, size in segments) - base))
        for offset, address, stored, _ in segments:
            self.cpu.mem_write(address, image[offset : offset + stored])

        self.cpu.mem_map(STACK_TOP - STACK_BYTES, STACK_BYTES)
        top, pointers = STACK_TOP - 16, []
        for argument in arguments:
            top -= len(os.fsencode(argument)) + 1
            self.cpu.mem_write(top, os.fsencode(argument))
            pointers.append(top)
        auxiliary = {3: base + table, 4: row_bytes, 5: rows, 6: PAGE, 16: self.capabilities, 25: STACK_TOP - 16, 0: 0}
        words = [len(arguments), *pointers, 0, 0, *(number for pair in auxiliary.items() for number in pair)]
        frame = struct.pack(f"<{len(words)}{word}", *words)
        top = (top - len(frame)) & -16
        self.cpu.mem_write(top, frame)
        self.cpu.reg_write(self.architecture.stack_pointer, top)
        return int(entry)

    def watch_input(self) -> None:
        """End when the input closes, as the runner's own thread would."""
        while chunk := os.read(sys.stdin.fileno(), 1 << 20):
            self.input.put(chunk)
        os._exit(0)

    def interrupt(self, cpu: Uc, number: int, unused: object) -> None:
        if number != SUPERVISOR_CALL:
            os._exit(ILLEGAL_INSTRUCTION_STATUS if number == UNDEFINED_INSTRUCTION else SEGMENTATION_FAULT_STATUS)
        name = self.architecture.calls.get(cpu.reg_read(self.architecture.call_number))
        call: Callable[..., int] = getattr(self, f"call_{name}", lambda *arguments: NO_SUCH_CALL)
        cpu.reg_write(self.architecture.arguments[0], call(*map(cpu.reg_read, self.architecture.arguments)))

    def pieces(self, address: int, count: int) -> list[tuple[int, int]]:
        pair = struct.Struct(f"<2{self.architecture.word}")
        return [piece for piece in pair.iter_unpack(self.cpu.mem_read(address, count * pair.size)) if piece[1]]

    def call_read(self, file: int, address: int, limit: int) -> int:
        self.unread = self.unread or memoryview(self.input.get())
        chunk, self.unread = self.unread[:limit], self.unread[limit:]
        self.cpu.mem_write(address, bytes(chunk))
        return len(chunk)

    def call_readv(self, file: int, address: int, count: int) -> int:
        return self.call_read(file, *self.pieces(address, count)[0])

    def call_writev(self, file: int, address: int, count: int) -> int:
        stream = sys.stdout.buffer if file == 1 else sys.stderr.buffer
        written = stream.write(b"".join(self.cpu.mem_read(*piece) for piece in self.pieces(address, count)))
        stream.flush()
        return written

    def call_exit(self, status: int, *unused: int) -> int:
        os._exit(status)

    def call_clock(self, clock: int, address: int, *unused: int) -> int:
        self.cpu.mem_write(address, struct.pack("<2q", *divmod(time.perf_counter_ns(), 10**9)))
        return 0

    def call_mmap(self, hint: int, size: int, protection: int) -> int:
        address = self.heap
        if address + pages(size) > STACK_TOP - STACK_BYTES:
            return NO_MEMORY
        self.cpu.mem_map(address, pages(size), protection)
        self.heap += pages(size)
        return address

    def call_munmap(self, address: int, size: int, *unused: int) -> int:
        self.cpu.mem_unmap(address, pages(size))
        if address + pages(size) == self.heap:
            self.heap = address
        return 0

    def call_mprotect(self, address: int, size: int, protection: int) -> int:
        self.cpu.mem_protect(address, pages(size), protection)
        return 0

    def call_set_tls(self, address: int, *unused: int) -> int:
        self.cpu.reg_write(arm.UC_ARM_REG_C13_C0_3, address)
        return 0


def pages(size: int) -> int:
    return -(-size // PAGE) * PAGE


if __name__ == "__main__":
    Linux(sys.argv[1]).run(sys.argv[2:])
