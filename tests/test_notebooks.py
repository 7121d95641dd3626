from pathlib import Path

import nbclient
import nbformat
import pytest

import tf_summarizer as tfs
from tests import support

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda file: file.name)
def test_the_notebook_runs_and_shows_tables_and_a_plot(file, request, folders, files, monkeypatch, tmp_path):
    if file.stem in ("evaluate_checkpoint", "explain_the_second_stage"):
        monkeypatch.setenv("TF_SUMMARIZER_RUN", str(request.getfixturevalue("trained")[1].path))
    elif file.stem == "explore_latent_space":
        run = tfs.fit(support.config("vae", folders, files, "train.max_steps=1"), tmp_path / "vae")
        monkeypatch.setenv("TF_SUMMARIZER_VAE", str(run.path))
    monkeypatch.setenv("TF_SUMMARIZER_FILE", files["train"])
    monkeypatch.setenv("TF_SUMMARIZER_MODEL", folders["t5"])
    notebook = nbclient.execute(nbformat.read(file, 4), cwd=str(tmp_path), timeout=300)
    shown = {
        kind
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        for kind in output.get("data", {})
    }
    assert {"text/html", "image/png"} <= shown
