"""Builds and runs the repro programs for their tests."""

import os
import re
import resource
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REPROS = ROOT / "workflow_scripts/breakline/repros"


@dataclass
class Run:
    status: int
    output: str

    @property
    def verified(self) -> bool:
        return self.status == 0 and self.output.endswith("VERIFIED\n")

    def says(self, prefix: str) -> str:
        """The rest of the first line that starts with `prefix`, or nothing."""
        line = re.search(f"^{prefix}(.*)", self.output, re.MULTILINE)
        return line[1] if line else ""

    @property
    def skip_reason(self) -> str:
        return self.says("SKIPPED: ") if self.status == 77 else ""

    @property
    def mismatch(self) -> str:
        return self.says("MISMATCH: ") if self.status == 1 else ""

    def metric(self, name: str) -> float:
        return float(re.findall(rf"\b{name}=(\S+)", self.output)[-1])


def run(*command: object, **env: str) -> Run:
    process = subprocess.run(
        [str(word) for word in command],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    )
    return Run(process.returncode, process.stdout)


def build(compiler: str, target: Path, *arguments: object) -> Path:
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    compilation = run(compiler, "-O2", "-o", target, *arguments, "-ldl")
    assert compilation.status == 0, compilation.output
    return target


def build_with_nvcc(source: str, folder: Path) -> Path:
    return build("nvcc", folder / "real", "-Werror=all-warnings", REPROS / source)


def build_with_fake_cuda(source: str, folder: Path) -> Path:
    headers = Path(__file__).parent / "fake_cuda"
    return build("c++", folder / "fake", "-std=c++17", f"-I{headers}", "-xc++", REPROS / source)
