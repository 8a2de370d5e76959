"""A project as the page draws it."""

from typing import Any

import cv2
import numpy as np

from dmp_jax.jobs.findings import Place, Region
from dmp_jax.project.project import Project

Json = dict[str, Any]


def outline(region: Region) -> str:
    """An SVG path along the very edges of the pixels, with (0, 0) at the frame's corner."""
    if not region.inside.size:
        return ""
    # Contours run through pixel centres. At twice the size, each rounds to a corner.
    doubled = region.inside.view(np.uint8).repeat(2, 0).repeat(2, 1)
    rings, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    paths = []
    for ring in rings:
        corners = (ring[:, 0] + 1) // 2 + (region.left, region.top)
        corners = corners[(corners != np.roll(corners, 1, 0)).any(1)]
        paths.append(f"M{' '.join(map(str, corners.ravel().tolist()))}Z")
    return "".join(paths)


def shapes(project: Project, frame: int) -> list[Json]:
    """Each object's outline and each point's place in a frame, in the order of drawing."""
    found = []
    for target, (x, fresh) in project.results.at(frame).items():
        shape: Json = {**target._asdict(), "fresh": fresh, "confidence": x.confidence}
        if isinstance(x, Place):
            found.append((0, shape | {"at": x[:2], "visible": x.visible}))
        else:
            found.append((-int(np.count_nonzero(x.inside)), shape | {"path": outline(x)}))
    return [shape for _, shape in sorted(found, key=lambda pair: pair[0])]


def lanes(project: Project) -> list[Json]:
    """Each item's confidence in each frame, in percent or -1, and whether that is final."""
    return [
        {
            **item.target._asdict(),
            "confidence": np.nan_to_num(100 * values, nan=-1).astype(int).tolist(),
            "fresh": fresh.astype(int).tolist(),
        }
        for item, values, fresh in project.results.confidences()
    ]
