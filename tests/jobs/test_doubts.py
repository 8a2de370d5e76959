from types import SimpleNamespace

from dmp_jax.jobs.doubts import Doubts


def lines(*confidences):
    doubts = Doubts()
    for frame, values in enumerate(zip(*confidences, strict=True), 10):
        doubts.add(frame, SimpleNamespace(confidence=dict(enumerate(values, 1))))
    return list(doubts.lines())


def test_runs_of_frames_are_named_for_each_object_that_has_any():
    assert lines([1, 0.9, 0.8, 0.7, 0.9], [1, 0.3, 0, 0, 0.9], [1, 0.5, 0.9, 0.2, 0.1]) == [
        "Object 2 is lost in frames 12-13; doubtful in frame 11.",
        "Object 3 is doubtful in frames 11, 13-14.",
    ]


def test_a_long_list_is_cut_short():
    (line,) = lines([0, 1] * 500)
    assert line.endswith("frames 10, 12, 14, 16, 18, 20, 22, 24 and 492 more.")
