"""Compiles a model's sources, through the cache, to a program and to libraries."""

import hashlib
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from pathlib import Path

from neonsmith.codegen import Sources, device_file
from neonsmith.toolchain.cache import cached, prune
from neonsmith.toolchain.compiler import Compiler

Job = Callable[[], Path]


def link_program(sources: Sources, compiler: Compiler) -> Path:
    """Return the static executable that holds the model and the runner."""
    names = sorted(file.name for file in files("neonsmith.device").iterdir() if file.name.endswith((".c", ".h")))
    runner = {name: device_file(name) for name in names}
    described = _headers(runner) | _headers(sources.library) | {"description.c": sources.description}
    base = compiler.for_base_core()

    def link(output: Path) -> None:
        jobs = [*_jobs(sources.library, compiler, sources), *_jobs(described, base), *_jobs(runner, base)]
        compiler.link_program(_run_all(jobs), output)
        prune()

    return cached("run", [compiler.identity, *map(_digest, (sources.library, described, runner))], link)


def link_shared(sources: Sources, compiler: Compiler) -> Path:
    def link(output: Path) -> None:
        compiler.link_shared(library_objects(sources, compiler), output)

    return cached(f"lib{sources.interface.symbol}.so", [compiler.identity, _digest(sources.library)], link)


def library_objects(sources: Sources, compiler: Compiler) -> list[Path]:
    return _run_all(_jobs(sources.library, compiler, sources))


def _jobs(texts: Mapping[str, str], compiler: Compiler, model: Sources | None = None) -> list[Job]:
    """Return a job for each C file. The frame of a `model` needs its weights too."""
    headers = _headers(texts)

    def compile_file(name: str, output: Path) -> None:
        folder = output.parent
        for file, text in (headers | {name: texts[name]}).items():
            (folder / file).write_bytes(text.encode())
        if model and name == f"{model.interface.symbol}.c":
            model.write(folder)
        compiler.compile(folder / name, output)

    ingredients = [compiler.identity, _digest(headers)]
    return [
        partial(cached, f"{name[:-2]}.o", [*ingredients, texts[name]], partial(compile_file, name))
        for name in texts
        if name.endswith(".c")
    ]


def _run_all(jobs: list[Job]) -> list[Path]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda job: job(), jobs))


def _headers(texts: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in texts.items() if not name.endswith(".c")}


def _digest(texts: Mapping[str, str]) -> str:
    return hashlib.sha256("\0".join(f"{name}\0{text}" for name, text in texts.items()).encode()).hexdigest()
