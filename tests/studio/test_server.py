import contextlib
import io
import json
import socket
import threading
import time
import zipfile
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient

from dmp_jax import InputError, Project
from dmp_jax.jobs.findings import Region
from dmp_jax.media.frames import decode_image
from dmp_jax.studio import models, views
from dmp_jax.studio.server import application
from dmp_jax.studio.workspace import Workspace
from tests.jobs.stand_in import StandIn
from tests.support import write_video

HOME = "http://127.0.0.1:4321"
BOX = {"action": "box", "frame": 2, "corners": [4, 4, 19, 19]}


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Project, "tracker", lambda self: StandIn())
    frames = [np.full((32, 48, 3), 4 * t, np.uint8) for t in range(50)]
    return write_video(tmp_path / "in" / "clip.mp4", frames)


@contextlib.contextmanager
def serving(video=None, folder=None):
    workspace = Workspace(folder, "fast", {"segmenter": "features"}, Fraction(24))
    with contextlib.closing(workspace):
        if video:
            workspace.open(video)
        with TestClient(application(workspace, "token", "ticket"), f"{HOME}/token/api/") as client:
            yield client


@pytest.fixture
def client(clip):
    with serving(clip) as opened:
        yield opened


def finished(client):
    while (state := client.get("state").json())["running"]:
        time.sleep(0.02)
    return state


def test_only_the_page_with_the_token_is_served(client):
    page = client.get(f"{HOME}/token/")
    assert (
        "dmp studio" in page.text
        and "default-src 'self'" in page.headers["content-security-policy"]
    )
    for path in ("/", "/api/state", "/toke/api/state", "/token2/", "/t%C3%B6ken/"):
        assert client.get(HOME + path).status_code == 403
    for headers in (
        {"Host": "example.org:4321"},
        {"Host": "127.0.0.1.example.org:4321"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert client.post("edit", json=BOX, headers=headers).status_code == 403
    assert not client.get("state").json()["items"]
    for path in ("%2e%2e/server.py", "..%2fserver.py", "/etc/passwd", "docs", "project.json"):
        assert client.get(f"{HOME}/token/{path}").status_code == 404
    assert [client.get(f"{HOME}/ticket/").status_code for _ in range(2)] == [200, 403]


def test_frames_are_exact_in_any_order(client):
    for number in np.random.default_rng(0).integers(50, size=25).tolist():
        for size in ("preview", "full"):
            rgb = decode_image(client.get(f"frames/{number}/{size}").content, size)
            assert abs(rgb.mean() - 4 * number) < 2
    for number in (-1, 50):
        assert client.get(f"frames/{number}/preview").json() == {
            "error": f"there is no frame {number}"
        }


def test_a_bad_request_gets_one_line_and_changes_nothing(client):
    for cause, edit in {
        "action": {"action": "eval"},
        "no object 9": BOX | {"id": 9},
        "no frame 50": BOX | {"frame": 50},
        "outside the frame": BOX | {"corners": [4, 4, 400, 9]},
        "width": {"action": "brush", "frame": 0, "path": [[1, 1]], "width": 0, "inside": True},
    }.items():
        answer = client.post("edit", json=edit)
        assert answer.status_code == 400 and cause in answer.json()["error"]
    assert client.get("state").json()["history"] == [0, 0]
    assert "nothing to download" in client.get("download").json()["error"]


def test_two_tabs_that_edit_at_once_lose_nothing(client):
    def place(y):
        for x in range(10):
            client.post("edit", json={"action": "place", "kind": "point", "frame": x, "at": [x, y]})

    tabs = [threading.Thread(target=place, args=(y,)) for y in (1, 2)]
    [tab.start() for tab in tabs], [tab.join() for tab in tabs]
    with contextlib.closing(Project("clip.dmp", read_only=True)) as saved:
        assert [item.id for item in saved.document.items] == list(range(1, 21))
    with pytest.raises(InputError, match="open in another process"), serving("in/clip.mp4"):
        pass


def test_a_download_first_tracks_what_is_out_of_date(client):
    client.post("edit", json=BOX)
    client.post("edit", json={"action": "place", "kind": "point", "frame": 0, "at": [9, 9]})
    for name, suffix, content in (
        ("results", "", "clip-results/masks/00049.png"),
        ("yolo", "", "clip-yolo/data.yaml"),
        ("deeplabcut", ".csv", "bodyparts"),
        ("alpha", ".mov", "ap4h"),
    ):
        number = client.post("export", json={"format": name, "suffix": suffix}).json()
        assert finished(client)["outcome"] == {"number": number, "lines": []}
        file = client.get("download")
        assert f"clip-{name}{suffix or '.zip'}" in file.headers["content-disposition"]
        assert content in (
            file.text if suffix else zipfile.ZipFile(io.BytesIO(file.content)).namelist()
        )
    client.post("export", json={"format": "alpha", "suffix": "/../../x.mov"})
    assert "no format" in finished(client)["outcome"]["error"]


def test_tracking_can_be_stopped_and_an_edit_stops_it(client, monkeypatch):
    monkeypatch.setattr(Project, "tracker", lambda self: StandIn(lambda: time.sleep(0.05)))
    client.post("edit", json=BOX)
    for halt in (lambda: client.post("stop"), lambda: client.post("edit", json={"action": "redo"})):
        due = client.get("state").json()["pending"]
        client.post("track")
        assert "another job is running" in client.post("track").json()["error"]
        while client.get("state").json()["pending"] == due:
            time.sleep(0.01)
        halt()
        assert 0 < finished(client)["pending"] < due


def test_a_download_of_a_network_shows_progress_and_is_tried_again(client, monkeypatch):
    seen = []

    def fetch(name, file, remedy, bar):
        with bar(total=4e6, initial=0, desc=file) as progress:
            progress.update(1e6)
        seen.append(loader.progress)
        if len(seen) == 1:
            raise InputError(remedy)

    monkeypatch.setattr(models.published, "fetch", fetch)
    with contextlib.closing(Project.create("other", "in/clip.mp4")) as project:
        loader = models.Models(project)
        with pytest.raises(InputError, match="check the network"):
            loader.tracker()
        assert loader.progress is None and isinstance(loader.tracker(), StandIn)
    assert seen == [("Downloading DINOv2, once: 1 MB", 0.25)] * 2


def test_an_upload_becomes_a_project_once_and_a_bad_one_leaves_nothing(clip):
    with serving() as client:
        assert client.get("state").json() is None
        error = client.put("video", params={"name": "notes.txt"}, content=b"hello").json()["error"]
        assert error.startswith("notes.txt is not a readable video")
        assert [path.name for path in Path().iterdir()] == ["in"]
        client.put("video", params={"name": "../my <b>.mp4"}, content=clip.read_bytes())
        client.post("edit", json=BOX)
    (folder,) = Path().glob("*.dmp")
    assert (folder / f"{folder.stem}.mp4").read_bytes() == clip.read_bytes()
    other = write_video(Path("in/other.mp4"), np.zeros((2, 32, 48, 3), np.uint8))
    for video, items in ((clip, 1), (other, 0)):
        with serving() as client:
            client.put("video", params={"name": "../my <b>.mp4"}, content=video.read_bytes())
            assert len(client.get("state").json()["items"]) == items
    assert len(list(Path().iterdir())) == 3


def test_an_outline_encloses_exactly_the_pixels():
    rng = np.random.default_rng(0)
    for _ in range(20):
        pixels, inside = rng.random((9, 11)) > rng.random(), np.zeros((9, 11), bool)
        for ring in views.outline(Region.of(pixels, 1)).split("M")[1:]:
            corners = np.array(ring[:-1].split(), np.float32).reshape(-1, 2)
            for y, x in np.ndindex(inside.shape):
                inside[y, x] ^= cv2.pointPolygonTest(corners, (x + 0.5, y + 0.5), False) > 0
        np.testing.assert_array_equal(inside, pixels)


def test_the_command_refuses_in_one_line(clip, refused):
    refused("nothing.mp4 does not exist", "studio", "nothing.mp4", "--nobrowser")
    refused("is not empty", "studio", clip, "--project=.", "--nobrowser")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused("cannot listen on port", "studio", "--port", taken.getsockname()[1])
    assert [path.name for path in Path().iterdir()] == ["in"]


def test_marks_from_other_tools_come_in_with_their_names_as_one_edit(client):
    def put(name, text):
        answer = client.put("marks", params={"name": name, "frame": 3}, content=text).json()
        return answer.get("error") or [
            (x["name"], *x["keyframes"]) for x in client.get("state").json()["items"]
        ]

    shapes = [
        {"label": "cat", "points": [[2, 2], [20, 2], [9, 20]]},
        {"label": "dog", "points": [[25, 5], [40, 25]], "shape_type": "rectangle"},
    ]
    labelme = json.dumps({"shapes": shapes, "imageHeight": 32, "imageWidth": 48})
    assert put("first.json", labelme) == [("cat", "3"), ("dog", "3")]
    table = "scorer,me,me\nbodyparts,snout,snout\ncoords,x,y\nlabeled-data/clip/img007.png,5,6\n"
    assert put("labels.csv", table)[2:] == [("snout", "7")]
    assert "another point is called snout" in put("again.csv", "id,x,y\ntail,1,1\nsnout,2,2\n")
    assert put("notes.json", "{}").startswith("notes.json is neither LabelMe nor COCO")
    assert put("plain.csv", "id,x,y\n3,1,1\n2,2,2\n")[2:] == [
        ("snout", "7"),
        ("3", "3"),
        ("2", "3"),
    ]
    assert client.get("state").json()["history"] == [3, 0]
