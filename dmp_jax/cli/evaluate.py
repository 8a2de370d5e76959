"""`dmp evaluate`."""

from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from absl import flags

from dmp_jax import __version__
from dmp_jax.cli import tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.config import Config
from dmp_jax.common.errors import InputError

if TYPE_CHECKING:
    from dmp_jax.evaluation.benchmark import Benchmark

_SPLITS = {
    "davis": "val",
    "youtube-vos": "valid",
    "jhmdb": "test",
    "tapvid": "first",
    "folders": "all",
}


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("root", None, "The folder of the unpacked dataset.", flag_values=values)
    meaning = "For `folders`, in place of --root: a folder with a folder of frames for each video."
    flags.DEFINE_string("frames", None, meaning, flag_values=values)
    meaning = "For `folders`: the same for the true masks, each named as its frame."
    flags.DEFINE_string("masks", None, meaning, flag_values=values)
    meaning = "The split to score, if not DAVIS's val, YouTube-VOS's valid or JHMDB's test."
    flags.DEFINE_string("split", None, meaning, flag_values=values)
    meaning = "The edition of DAVIS, if --root has both."
    flags.DEFINE_enum("year", None, ["2016", "2017"], meaning, flag_values=values)
    meaning = "What DAVIS gives the tracker: the first mask, its boxes, or those boxes filled."
    flags.DEFINE_enum("prompt", "mask", ["mask", "box", "rectangle"], meaning, flag_values=values)
    meaning = "Do not track, but score the masks or points that this folder already holds."
    flags.DEFINE_string("predictions", None, meaning, flag_values=values)
    options.define_output(values)
    tracker_flags.define(values)


def _open(name: str, root: Path, split: str, values: flags.FlagValues) -> "Benchmark":
    from dmp_jax.evaluation import davis, folders, jhmdb, tapvid, youtube_vos

    if name == "davis":
        return davis.Davis(root, split, values.year and int(values.year), values.prompt)
    if values.prompt != "mask":
        raise InputError("--prompt is for davis only")
    if name == "tapvid":
        return tapvid.TapVid(root, split)
    if name == "folders":
        return folders.Folders(Path(values.frames), root, split)
    return jhmdb.Jhmdb(root, split) if name == "jhmdb" else youtube_vos.YoutubeVos(root, split)


def _run(values: flags.FlagValues, name: str) -> None:
    from dmp_jax.common.staging import Destination
    from dmp_jax.evaluation.benchmark import SUBMISSION, track_all
    from dmp_jax.evaluation.davis import table_names
    from dmp_jax.evaluation.folder import CONFIG, unlisted, write_config

    if (name := name.replace("_", "-")) not in _SPLITS:
        raise InputError(f"unknown benchmark {name!r}: choose from {', '.join(_SPLITS)}")
    places = ("frames", "masks") if name == "folders" else ("root",)
    require(values, *places, "out")
    for flag in (x for x in ("root", "frames", "masks") if values[x].value and x not in places):
        raise InputError(f"--{flag} does not apply to {name}")
    chosen = values["preset"].present or values.encoder or options.read_settings(values, Config)
    if values.predictions and chosen:
        raise InputError("--predictions scores stored results, so it takes no preset or settings")
    root, out = Path(values.root or values.masks), Path(values.out)
    split = values.split or _SPLITS[name]
    benchmark = _open(name, root, split, values)
    stored = Path(values.predictions or root)
    # One folder holds one evaluation, so the files of any other split or benchmark go too.
    names = {*table_names(split), SUBMISSION, CONFIG}
    names |= {path.name for pattern in table_names("*") for path in out.glob(pattern)}
    names |= {x for x in ("masks", "points") if (out / x).resolve() != stored.resolve()}
    kept = "masks/*/*.png", "points/*/*/joints.npy", "points/*/tracks.npy"
    earlier = partial(unlisted, (*table_names("*"), SUBMISSION, *kept))
    written = {*table_names(split), SUBMISSION, CONFIG, benchmark.folder}
    sequences = set() if values.predictions else {job.name for job in benchmark.jobs()}

    def writes(file: str) -> bool:
        inside = PurePosixPath(file.removeprefix(f"{benchmark.folder}/"))
        return file in written or (
            str(inside.parent) in sequences and inside.suffix in (".png", ".npy")
        )

    destination = Destination(
        out, names, values.overwrite, earlier, [root, stored], not values.predictions, writes
    )
    destination.check()

    config: dict[str, Any] = {"version": __version__, "benchmark": benchmark.name}
    config |= {"root": str(root.resolve()), "split": split, "prompt": values.prompt}
    config |= {"frames": str(Path(values.frames).resolve())} if values.frames else {}
    # Scores are label-free unless SAM is asked for.
    values["segmenter"].value = values.segmenter or "features"
    tracker = None if values.predictions else tracker_flags.make_tracker(values)
    config |= (
        tracker_flags.record(values, tracker) if tracker else {"predictions": str(stored.resolve())}
    )
    with destination.staged(config) as folder:
        if tracker:
            tracker_flags.announce(values)
            track_all(benchmark.jobs(), tracker, stored := folder / benchmark.folder)
        summary = benchmark.finish(stored, folder)
        write_config(folder, config)
    print(summary)
    if values.prompt == "box" and values.segmenter == "sam":
        print("This score is not label-free: SAM 2.1 drew the first masks.")


COMMAND = Command(
    "Score a preset, or stored predictions, on davis, youtube-vos, jhmdb, tapvid or folders.",
    "evaluate BENCHMARK --root DIR [--split NAME] [--preset NAME | --predictions DIR] --out DIR",
    _define,
    _run,
    ("BENCHMARK",),
    examples=(
        "evaluate davis --root DAVIS --preset fast --out scores",
        "evaluate folders --frames train/JPEGImages --masks train/Annotations --out scores",
    ),
)
