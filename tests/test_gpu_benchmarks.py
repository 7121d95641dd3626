"""The benchmarks of the compiled step, on tiny models. No time is asserted."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import support

pytestmark = pytest.mark.slow


def table(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parent.parent, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("|")][2:]


def test_the_gpu_benchmark_prints_a_row_for_each_model_and_trainer(tmp_path):
    pytest.importorskip("peft")
    pytest.importorskip("accelerate")
    for split in ("train", "val"):
        support.write_rows(tmp_path / f"{split}.jsonl", support.rows(8))
    models = [
        support.write_model(tmp_path / kind, kind, max_position_embeddings=1024) for kind in ("t5", "llama")
    ]
    rows = table("gpu", *models, "--data", tmp_path, "--batch=4", "--epochs=2", "--no-torch-compile")
    assert [row[:2] for row in rows] == [
        [kind, by] for kind in ("t5", "llama") for by in ("ours", "transformers")
    ]
    assert all(float(cell.strip("%").replace(",", "")) >= 0 for row in rows for cell in row[2:])


def test_a_compiled_steps_memory_is_linear_in_length(folders):
    short, long = table("compiled", "memory", 1024, 4096, f"--set=model.pretrained={folders['t5']}")
    assert 1 < int(long[1]) / int(short[1]) <= 4.5
