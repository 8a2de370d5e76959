"""The paper's Table 3 and Figure 6, and FIFO against FID, with each frame encoded once."""

import dataclasses
import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import tqdm
from jaxtyping import Float

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError
from dmp_jax.common.tables import write_table
from dmp_jax.common.threads import read_ahead
from dmp_jax.evaluation import davis
from dmp_jax.evaluation.metrics import j_and_f
from dmp_jax.tracking.tracker import Tracker

Study = dict[str, dict[str, Any]]  # Each row's label, and the settings that it changes.
Scores = Float[np.ndarray, "variants objects 2"]  # J and F.

NAMES = ("ablation.md", "ablation.csv", "sensitivity.png")
_MEMORY, _PREDICTION = ("short_term", "long_term"), ("forward_prediction", "backward_prediction")
_RESAMPLES = 10000


def _switches(first: tuple[str, ...], second: tuple[str, ...], labels: tuple[str, str]) -> Study:
    off = dict.fromkeys(_MEMORY + _PREDICTION, False)
    rows = {"neither": (), labels[0]: first, labels[1]: second, "both": first + second}
    return {label: off | dict.fromkeys(on, True) for label, on in rows.items()}


_ALL_ON = dict.fromkeys(_MEMORY + _PREDICTION, True)
STUDIES: dict[str, Study] = {
    "3a": _switches(_MEMORY[:1], _MEMORY[1:], ("short-term", "long-term")),
    "3b": _switches(_PREDICTION[:1], _PREDICTION[1:], ("forward", "backward")),
    "3c": _switches(_MEMORY, _PREDICTION, ("memory", "prediction")),
    "eviction": {rule: _ALL_ON | {"eviction": rule} for rule in ("fifo", "fid")},
    "beta": {f"{x:g}": _ALL_ON | {"beta": x} for x in (0.05, 0.1, 0.15, 0.2, 0.25)},
    "gamma": {f"{x:g}": _ALL_ON | {"gamma": x} for x in (0.75, 0.8, 0.85, 0.9, 0.95)},
}


def _score(sequence: davis.Sequence, trackers: list[Tracker]) -> Scores:
    """All trackers step through the sequence together, on the first one's features."""
    if not sequence.scored:
        raise InputError(f"{sequence.annotations} has no masks to score")
    first = sequence.first_mask()
    ids, scores = range(1, int(first.max()) + 1), []
    for tracker in trackers:
        tracker.reset()
    for frame in read_ahead(sequence.video.frames()):
        features = trackers[0].encode(frame.rgb)
        prompt = None if frame.number else first
        masks = [tracker.step(frame.rgb, prompt, features=features).mask for tracker in trackers]
        if frame.name in sequence.scored:
            truth = sequence.truth(frame.name)
            scores.append([[j_and_f(mask == i, truth == i) for i in ids] for mask in masks])
    return np.mean(scores, axis=0)


def _resampled(scores: list[Scores]) -> Float[np.ndarray, "resamples variants"]:
    """Each variant's J&F, on sets of sequences drawn with replacement."""
    sums = np.array([x.mean(2).sum(1) for x in scores])
    objects = np.array([x.shape[1] for x in scores])
    draws = np.random.default_rng(0).integers(len(scores), size=(_RESAMPLES, len(scores)))
    return 100 * sums[draws].sum(1) / objects[draws].sum(1, keepdims=True)


def _plot(path: Path, rows: list[tuple]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, study in zip(figure.subplots(1, 2, sharey=True), ("beta", "gamma"), strict=True):
        points = np.array([(row[1], *row[4:7]) for row in rows if row[0] == study], float)
        x, mean, low, high = points.reshape(-1, 4).T
        axes.plot(x, mean, "o-")
        axes.fill_between(x, low, high, alpha=0.2)
        axes.set(xlabel=study, ylabel="J&F, with its 95% interval")
    figure.savefig(path, dpi=110)


def ablate(tracker: Tracker, sequences: list[davis.Sequence], studies: list[str], out: Path) -> str:
    """Writes `NAMES` into `out`, and returns the table. Sequences already scored there are kept."""
    configs = {
        (study, label): dataclasses.replace(tracker.config, **changes)
        for study in studies
        for label, changes in STUDIES[study].items()
    }
    variants = list(dict.fromkeys(configs.values()))
    trackers = [tracker.copy(config=config) for config in variants]
    scores = []
    for number, sequence in enumerate(tqdm.tqdm(sequences, unit="sequence")):
        kept = out / f"sequence{number}.json"
        if not kept.exists():
            atomic.write_bytes(kept, json.dumps(_score(sequence, trackers).tolist()).encode())
        scores.append(np.array(json.loads(kept.read_text())))

    means, draws = 100 * np.concatenate(scores, axis=1).mean(1), _resampled(scores)
    rows = []
    for study, keys in itertools.groupby(configs, lambda key: key[0]):
        indices = {label: variants.index(configs[study, label]) for _, label in keys}
        base = next(iter(indices.values()))
        for label, i in indices.items():
            level = means[i].mean(), *np.percentile(draws[:, i], (2.5, 97.5))
            gain = np.percentile(draws[:, i] - draws[:, base], (2.5, 97.5))
            figures = (*means[i], *level, level[0] - means[base].mean(), *gain)
            rows.append((study, label, *(f"{x:.1f}" for x in figures)))
    header = ("study", "row", "J", "F", "J&F", "low", "high", "gain", "gain_low", "gain_high")
    write_table(out / NAMES[1], [header, *rows])
    _plot(out / NAMES[2], rows)
    lines = ["| Study | Row | J | F | J&F | Gain on the study's first row |", "|---" * 6 + "|"]
    lines += ["| {} | {} | {} | {} | {} ({} to {}) | {} ({} to {}) |".format(*row) for row in rows]
    lines += ["", f"Intervals are 95% bootstrap intervals over {len(sequences)} sequences.", ""]
    (out / NAMES[0]).write_text("\n".join(lines))
    return "\n".join(lines)
