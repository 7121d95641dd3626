"""Figures, for notebooks and for the report."""

import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tf_summarizer.errors import InputError

_AS_TEXT: dict[str, Any] = {"parse_math": False, "fontsize": 7}  # show dollar signs literally
_MOST_SOURCE_TOKENS = 90
_MOST_WRITTEN_TOKENS = 48
_MOST_LABELS = 14


class Picture(Figure):
    """A figure that displays in a notebook without pyplot, so pyplot's global state stays untouched."""

    def png(self) -> bytes:
        image = io.BytesIO()
        with warnings.catch_warnings():
            # Characters that the font lacks show as boxes, so a warning for each one adds nothing.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.savefig(image, format="png", dpi=110)
        return image.getvalue()

    _repr_png_ = png


def _curve(axes: Any, rows: Sequence[Mapping[str, Any]], name: str, label: str) -> None:
    if points := [(row["step"], row[name]) for row in rows if row.get(name) is not None]:
        marker = "o" if rows[0]["split"] == "validation" or len(points) == 1 else ""
        axes.plot(*zip(*points, strict=True), marker=marker, markersize=4, label=label)


def plot_history(rows: Sequence[Mapping[str, Any]], monitored: Sequence[str] = ()) -> Picture:
    """Losses, and the validation scores that the monitor's weights name."""
    if not rows:
        raise InputError("This model has no training history to plot. Load a run directory.")
    figure = Picture(figsize=(10, 3.8), layout="constrained")
    losses, scores = figure.subplots(1, 2, sharex=True)
    training, validation = (
        [row for row in rows if row["split"] == split] for split in ("train", "validation")
    )
    _curve(losses, [row for row in training if row.get("stage") != 1], "loss", "training")
    _curve(losses, validation, "loss", "validation")
    _curve(losses, [row for row in training if row.get("stage") == 1], "loss", "stage one")
    _curve(losses, training, "inner_loss", "inner loop")
    names = [
        each for name in monitored for each in (("rouge1", "rouge2", "rougeL") if name == "rouge" else [name])
    ]
    for name in names:
        _curve(scores, validation, name, name)
    if len(names) != 1:
        _curve(scores, validation, "score", "monitored mix")
    for axes, title in ((losses, "Loss"), (scores, "Validation scores")):
        if validation:
            best = max(validation, key=lambda row: row["score"])["step"]
            axes.axvline(best, color="grey", linestyle=":", label=f"best: step {best}")
        axes.set(title=title, xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if axes.lines:
            axes.legend(fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_scores(systems: Mapping[str, Mapping[str, float]], names: Sequence[str]) -> Picture:
    """A bar for each system and score."""
    figure = Picture(figsize=(10, 2.8), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(systems)
    for number, (label, scores) in enumerate(systems.items()):
        bars = axes.bar(
            np.arange(len(names)) + number * width, [scores[name] for name in names], width, label=label
        )
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.set_xticks(np.arange(len(names)) + 0.4 - width / 2, names)
    axes.margins(y=0.12)
    axes.legend(fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_lengths(lengths: Mapping[str, Sequence[int]]) -> Picture:
    """A histogram of each kind of text's words."""
    figure = Picture(figsize=(10, 2.4), layout="constrained")
    axes, longest = figure.subplots(), max(map(max, lengths.values()))
    step = longest // 40 + 1
    for label, counts in lengths.items():
        edges = np.arange(0, longest + 2 * step, step) - 0.5
        axes.hist(counts, edges.tolist(), alpha=0.55, label=f"{label}: {np.mean(counts):.1f} on average")
    axes.set(xlabel="words", ylabel="summaries")
    axes.legend(fontsize="small", frameon=False)
    return figure


def _readable(tokens: Sequence[str]) -> list[str]:
    return [token.lstrip("▁Ġ")[:14] or "_" for token in tokens]


def _plot_attention(stages: Mapping[str, Mapping[str, Any]]) -> Picture:
    heights = [1.3 + 0.12 * min(len(stage["tokens"]), _MOST_WRITTEN_TOKENS) for stage in stages.values()]
    figure = Picture(figsize=(11, sum(heights)), layout="constrained")
    panels = figure.subplots(len(stages), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, stage) in zip(panels, stages.items(), strict=True):
        weights = stage["weights"][:_MOST_WRITTEN_TOKENS]
        total, shown = weights.shape[1], min(weights.shape[1], _MOST_SOURCE_TOKENS)
        first = int(np.convolve(weights.sum(0), np.ones(shown), "valid").argmax())
        image = axes.imshow(weights[:, first : first + shown], aspect="auto", cmap="Blues", vmin=0)
        axes.set_xticks(
            range(shown), _readable(stage["source_tokens"][first : first + shown]), rotation=90, **_AS_TEXT
        )
        axes.set_yticks(range(len(weights)), _readable(stage["tokens"][: len(weights)]), **_AS_TEXT)
        part = (
            f", on its most attended stretch: tokens {first + 1} to {first + shown} of {total}"
            if shown < total
            else ""
        )
        axes.set_title(f"{name}: attention over the source{part}", fontsize="medium")
        figure.colorbar(image, pad=0.01, aspect=30)
    return figure


def _plot_sentence_scores(scores: Sequence[float | None], chosen: Sequence[int]) -> Picture:
    figure = Picture(figsize=(10, 2.4), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:orange" if index in chosen else "tab:blue" for index in range(len(scores))]
    axes.bar(range(len(scores)), [score or 0 for score in scores], color=colours)
    axes.set(title="Sentence scores, with the chosen ones in orange", xlabel="sentence index")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_result(
    attention: Mapping[str, Any] | None, scores: Sequence[float | None] | None, chosen: Sequence[int] | None
) -> Picture:
    """A result's attention, or else its sentence scores."""
    if attention:
        return _plot_attention(attention)
    if scores:
        return _plot_sentence_scores(scores, chosen or ())
    raise InputError("This result has nothing to plot. Ask for it with summarize(..., attention=True).")


def plot_space(latents: np.ndarray, texts: Sequence[str]) -> Picture:
    """Latents [N, Z] on their two principal axes, with labels on points that lie far from each other."""
    if len(latents) < 3 or latents.shape[1] < 2:
        raise InputError("A picture of the space needs three texts and two latent units. Give more.")
    left, spreads, _ = np.linalg.svd(latents - latents.mean(0), full_matrices=False)
    points, shares = left[:, :2] * spreads[:2], spreads**2 / max((spreads**2).sum(), 1e-12)
    figure = Picture(figsize=(10, 6), layout="constrained")
    axes = figure.subplots()
    axes.scatter(points[:, 0], points[:, 1], s=12, alpha=0.45)
    scaled, labelled = points / np.maximum(np.ptp(points, axis=0), 1e-12), list[int]()
    for index in np.argsort(-np.linalg.norm(scaled, axis=1)):
        is_clear = all((np.abs(scaled[index] - scaled[other]) > (0.36, 0.07)).any() for other in labelled)
        if is_clear and len(labelled) < _MOST_LABELS:
            labelled.append(index)
            label = textwrap.shorten(texts[index], 48, placeholder=" ...")
            axes.annotate(
                label,
                points[index],
                xytext=(0, 5),
                textcoords="offset points",
                ha="center",
                parse_math=False,
                fontsize=8,
            )
    axes.scatter(points[labelled, 0], points[labelled, 1], s=16, color="tab:orange")
    axes.margins(0.17, 0.07)
    axes.set(
        title="The latent space",
        xlabel=f"first axis: {shares[0]:.0%} of the variance",
        ylabel=f"second axis: {shares[1]:.0%}",
    )
    return figure
