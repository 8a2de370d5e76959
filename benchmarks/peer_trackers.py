"""Whole trackers in PyTorch. Each is timed on frames that come once its memory is full.

Start-up, decoding and writing are left out, which favours them.
"""

import functools
import time
from collections.abc import Iterator

import numpy as np
import peers
import torch
from timing import DEVICE, race
from torch import nn
from transformers import Sam2VideoModel, Sam2VideoProcessor

SAM = "facebook/sam2.1-hiera-tiny"
REFERENCES, GRID, RADIUS = 8, (60, 107), 12


@functools.cache
@torch.inference_mode()
def dense_recipe(height: int, objects: int = 0, points: int = 0) -> float:
    """Seconds a frame for the published recipe on a ResNet-18, which tracks at 480p as we do."""
    encoder, size = peers.ResNet().eval().to(DEVICE), (height, height * 16 // 9)
    outside = peers.outside_window(*GRID, RADIUS).to(DEVICE)
    frame = torch.rand(1, 3, *size, device=DEVICE)
    keys = torch.randn(REFERENCES * len(outside), 256, device=DEVICE)
    labels = torch.rand(len(keys), 1 + objects + points, device=DEVICE)

    def step() -> torch.Tensor:
        features = encoder(nn.functional.interpolate(frame, (480, 854), mode="bilinear"))
        query = nn.functional.normalize(features)[0].flatten(1).T
        votes = peers.dense_readout(query, keys, labels, outside)
        if points:
            return votes.argmax(0).cpu()
        votes = votes.T.reshape(1, -1, *GRID)
        return nn.functional.interpolate(votes, size, mode="bilinear").argmax(1).cpu()

    return race({"step": step}, rounds=2)["step"]


def sam2_masks(frames: list[np.ndarray], mask: np.ndarray) -> Iterator[np.ndarray]:
    """SAM 2.1 tiny's ids for each of `frames`, from the first one's `mask`."""
    dtype = torch.bfloat16 if DEVICE == "cuda" else torch.float32
    model = Sam2VideoModel.from_pretrained(SAM).to(DEVICE, dtype)
    processor = Sam2VideoProcessor.from_pretrained(SAM)
    state = processor.init_video_session(frames, inference_device=DEVICE, dtype=dtype)
    ids = list(range(1, mask.max() + 1))
    masks = [mask == i for i in ids]
    processor.add_inputs_to_inference_session(state, 0, ids, input_masks=masks)
    for output in model.propagate_in_video_iterator(state, start_frame_idx=0):
        found = processor.post_process_masks([output.pred_masks], [mask.shape])[0][:, 0]
        yield (found.any(0) * (found.byte().argmax(0) + 1)).byte().cpu().numpy()


@torch.inference_mode()
def sam2(frames: list[np.ndarray], mask: np.ndarray) -> float:
    """Seconds a frame for SAM 2.1 tiny: its best from the eighth of `frames`."""
    ticks = [time.perf_counter() for _ in sam2_masks(frames, mask)]
    return float(np.diff(ticks[6:]).min())
