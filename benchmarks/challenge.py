"""The Pathtracker generator, I3D's training step, TV-L1 and `pathtracker predict`."""

from pathlib import Path

import clip
import cv2
import numpy as np
import peer_i3d
import torch
from timing import DEVICE, our_step, race, report

from pathtracker_jax import flow
from pathtracker_jax.condition import Condition
from pathtracker_jax.experiments.config import RECIPES
from pathtracker_jax.experiments.task import AnswerTask
from pathtracker_jax.stimuli import generate, stream


def generator(_: Path) -> None:
    """Videos per second, delivered as NumPy arrays."""
    count = 4096
    times = race({"ours": lambda: sum(1 for _ in stream(Condition(64, 15), 0, "train", count))}, 2)
    print(f"generator, 64 frames with 15 distractors: {count / times['ours']:.0f} videos/s")


def i3d(_: Path) -> None:
    """One Adam step at width 1, on 64 videos of 32x32x32."""
    run = RECIPES["i3d"]
    videos, labels, _ = map(np.array, generate(run.condition, 0, np.arange(run.loop.batch)))
    model = peer_i3d.I3D().to(DEVICE)
    adam = torch.optim.Adam(model.parameters(), weight_decay=run.task.l2)
    inputs = torch.tensor(np.moveaxis(videos, -1, 1).copy(), device=DEVICE) / 255
    targets = torch.tensor(labels, device=DEVICE).float()

    def theirs() -> None:
        adam.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            loss = torch.nn.functional.binary_cross_entropy_with_logits(model(inputs), targets)
        loss.backward()
        adam.step()

    ours = our_step(AnswerTask(run), run.loop, {"videos": videos, "labels": labels})
    times = race({"ours": ours, "theirs": theirs})
    report("I3D training step", times["ours"], times["theirs"], "PyTorch")


def tvl1(_: Path) -> None:
    """Per pair of frames, on sparse and on cluttered videos."""
    peer = cv2.optflow.DualTVL1OpticalFlow_create()
    for condition in (Condition(33, 1), Condition(33, 15)):
        dots = np.array(generate(condition, 0, np.arange(4)).videos[..., 1])
        pairs = np.stack([dots[:, :-1], dots[:, 1:]], 2).reshape(-1, 2, *dots.shape[2:])
        rivals = {
            "ours": lambda pairs=pairs: flow.tvl1(pairs),
            "theirs": lambda pairs=pairs: [peer.calc(*pair, None) for pair in pairs],
        }
        ours, theirs = (seconds / len(pairs) for seconds in race(rivals, 2).values())
        report(f"TV-L1 with {condition.distractors} distractors", ours, theirs, "OpenCV")


@torch.inference_mode()
def predict(folder: Path) -> None:
    """Per video of 64 frames, files to files with start-up, against a forward pass of I3D."""
    model, batch = peer_i3d.I3D().eval().to(DEVICE), torch.rand(32, 3, 64, 32, 32, device=DEVICE)
    theirs = race({"theirs": lambda: model(batch)}, 2)["theirs"] / len(batch)
    for count in (100, 5000):
        videos = folder / f"{count}.npz"
        condition = "--frames=64", "--distractors=15", f"--count={count}", "--seed=7"
        clip.run("pathtracker_jax", "generate", *condition, "--out", videos)
        command = "predict", videos, "--out", folder / "answers.csv", "--overwrite"
        ours = min(clip.run("pathtracker_jax", *command).seconds for _ in range(2))
        report(f"pathtracker predict, {count} videos", ours / count, theirs, "PyTorch I3D")
