import itertools
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

from dmp_jax.common.store import Store
from dmp_jax.training import step
from pathtracker_jax.condition import Condition
from pathtracker_jax.experiments import published, results, scoring, training
from pathtracker_jax.experiments.config import RECIPES
from pathtracker_jax.experiments.results import Result, Score
from pathtracker_jax.experiments.task import AnswerTask
from pathtracker_jax.models import network
from pathtracker_jax.stimuli import stream


def test_a_fixed_set_is_seen_once_an_epoch_and_resumes_anywhere():
    def drawn(size, start):
        batches = training.numbers(RECIPES["i3d"].changed(train_size=size, batch=4), start)
        return np.concatenate([x["numbers"] for x in itertools.islice(batches, 5 - start)])

    first, second = drawn(10, 0).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    assert drawn(10, 2).tolist() == (first + second)[8:]
    assert drawn(0, 0).tolist() == list(range(20))


def test_the_motion_tracker_learns_from_labelled_files(cli, refused, tmp_path):
    videos, labels, _ = next(stream(Condition(32, 1), 0, "train", 8))
    np.savez(tmp_path / "a.npz", videos=videos, labels=labels)
    job = "train", "--model=motion", "--width=0.25", "--batch=8", "--optimiser=adam", "--steps=30"
    job += "--videos", tmp_path / "a.npz", "--workdir", tmp_path / "run"
    refused("--nomixture", *job)
    refused("settings of I3D", *job, "--inputs=flow")
    assert cli(*job, "--nomixture")[0] == 0
    trained = network.load(str(tmp_path / "run"))
    assert trained.module.hidden == 32 and scoring.trained_on(trained.run) == Condition(32, 26)
    assert abs(trained.variables["params"]["layer3.kernel"]).max() > 0  # It starts at zero.
    np.savez(tmp_path / "a.npz", videos=videos, labels=1 - labels)
    refused("holds another run (videos was", *job, "--nomixture")


@pytest.mark.parametrize(("model", "inputs"), [("i3d", "flow"), ("motion", "rgb")])
def test_the_training_step_lowers_for_tpu(model, inputs):
    run = RECIPES[model].changed(dtype="bfloat16", inputs=inputs)
    task, optimiser = AnswerTask(run), step.make_optimiser(run.changed(optimiser="adam").loop)
    state = jax.eval_shape(lambda: step.initial_state(task, optimiser, 0))
    arguments = state, None, {"numbers": np.zeros((2, 32), "i4")}, np.zeros((2, 2), "i4")
    mapped = jax.jit(step.make_step(task, optimiser, 0))
    assert "all_reduce" in jax.export.export(mapped, platforms=["tpu"])(*arguments).mlir_module()


def test_the_tables_need_the_paper_s_runs_and_shards_share_them(cli, refused):
    def jobs(*flags):
        return cli("sweep", "--workdir=unused", "--dry_run", *flags)[1].split()

    every = "--tables=" + ",".join(published.TABLES)
    # 24 conditions at three widths and 12 on flow, by 8 settings; and 6 sets of markers.
    assert len(jobs(every)) == len(set(jobs(every))) == (24 * 3 + 12) * 8 + 6
    assert set(jobs("--tables=1")) == set(jobs("--tables=S1,S2,S3"))
    assert len(jobs("--tables=1,3", "--observer=i3d", "--kinetics_rgb=k.npz")) == 12 * 8 * 3
    shards = [job for i in (1, 2, 3) for job in jobs(every, f"--shard={i}/3")]
    assert sorted(shards) == sorted(jobs(every))
    for flag, cause in (
        ("--tables=9", "unknown table"),
        ("--shard=0/2", "I/N"),
        ("--frames=7", "no cell"),
    ):
        refused(cause, "sweep", "--workdir=unused", "--tables=1", flag)


def rows(report, title):
    section = next(x for x in report.read_text().split("## ") if x.startswith(title))
    cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines())
    return {row[0]: row[1:] for row in cells if row}


def test_the_report_selects_on_validation_and_leaves_the_rest_blank(cli, refused, tmp_path):
    refused("holds no results", "report", tmp_path)
    for rate, validation, correct in ((3e-4, 70.0, 900), (1e-4, 80.0, 600)):
        run = RECIPES["i3d"].changed(learning_rate=rate).settings()
        result = Result("i3d", Condition(), 0, Score(correct, 1000), run, validation)
        results.write(Store(tmp_path), result)
    assert cli("report", tmp_path, "--out", tmp_path)[0] == 0
    table = rows(tmp_path / "report.md", "Table 1")
    assert table["32 frames, 1 dist."] == ["60.0 (56.9-63.0)", "93.88", "", ""]
    assert table["128 frames, 26 dist."] == ["", "56.06", "", ""]
    grid = rows(tmp_path / "report.md", "Table S1")
    assert grid["32 frames, 1 dist., learning rate 0.0003, l2 4e-05"][0].startswith("90.0")
    plots = {path.name for path in tmp_path.glob("*.png")}
    assert plots == {"table_1.png", "table_S1.png", "table_trackers.png"}


@pytest.fixture
def quick_compiler():
    """Optimising I3D's training step takes far longer than the few steps that a test runs."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def test_a_killed_sweep_resumes_and_is_reported(cli, refused, quick_compiler, tmp_path):
    job = "sweep --tables=3 --frames=32 --distractors=1 --learning_rates=3e-4 --weight_decays=4e-5"
    job += " --epochs=8 --train_size=4 --batch=4 --validation_size=8 --test_size=8"
    job = [*job.split(), f"--workdir={tmp_path}"]
    with subprocess.Popen([sys.executable, "-m", "pathtracker_jax", *job]) as child:
        while not list(tmp_path.glob("runs/*/run.json")):
            assert child.poll() is None
            time.sleep(0.05)
        child.kill()
    assert [x.observer for x in results.read_all(Store(tmp_path))] == ["markers"]

    refused("steps was 8, now 9", *job, "--epochs=9")
    status, out, _ = cli(*job)
    assert status == 0 and "markers on" not in out and out.count("i3d on") == 2
    assert "i3d on" not in cli(*job)[1]
    assert cli("report", tmp_path, "--out", tmp_path / "report")[0] == 0
    assert all(rows(tmp_path / "report/report.md", "Table 3")["32 frames, 1 dist."])
