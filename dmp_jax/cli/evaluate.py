"""`dmp evaluate`."""

import json
from pathlib import Path
from typing import Any

from absl import flags

from dmp_jax import __version__
from dmp_jax.cli import options
from dmp_jax.cli.dispatch import Command, require
from dmp_jax.config import Config
from dmp_jax.errors import InputError


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("root", None, "The unpacked dataset.", flag_values=values)
    flags.DEFINE_string("split", "val", "The list of sequences to score.", flag_values=values)
    flags.DEFINE_enum(
        "year", None, ["2016", "2017"], "The edition, if --root has both.", flag_values=values
    )
    flags.DEFINE_string(
        "predictions", None, "Score these <sequence>/<frame>.png; do not track.", flag_values=values
    )
    options.define_output(values)
    options.define_tracker(values)


def _run(values: flags.FlagValues, benchmark: str) -> None:
    import tqdm

    from dmp_jax.evaluation import davis
    from dmp_jax.io import layouts, outputs
    from dmp_jax.io.prompts import Prompts

    if benchmark != "davis":
        raise InputError(f"unknown benchmark {benchmark!r}: choose davis")
    require(values, "root", "out")
    if values.predictions and (values["preset"].present or options.read_settings(values, Config)):
        raise InputError("--predictions scores stored masks, so it takes no preset or settings")
    root, out = Path(values.root), Path(values.out)
    year = layouts.davis_year(root, values.year and int(values.year))
    sequences = davis.open_split(root, values.split, year)
    # One folder holds one evaluation, so the tables of any other split go too.
    tables = {*davis.table_names(values.split)}
    tables |= {path.name for name in davis.table_names("*") for path in out.glob(name)}
    rescoring = (
        values.predictions and Path(values.predictions).resolve() == (out / "masks").resolve()
    )
    names = [*sorted(tables), "config.json", *([] if rescoring else ["masks"])]
    outputs.check_free(out, names, values.overwrite, [root, Path(values.predictions or root)])

    config: dict[str, Any] = {"version": __version__, "benchmark": f"davis-{year}"}
    config |= {"root": str(root.resolve()), "split": values.split}
    tracker = None if values.predictions else options.make_tracker(values)
    with outputs.staged(out, names, values.overwrite) as folder:
        masks = Path(values.predictions or folder / "masks")
        if tracker:
            from dmp_jax.pipeline import track_masks

            options.announce(values)
            config |= options.record(values, tracker)
        else:
            config["predictions"] = str(masks.resolve())
        scores = []
        for sequence in tqdm.tqdm(sequences, unit="sequence", disable=None):
            if tracker:
                prompts = Prompts({0: sequence.first_mask()})
                track_masks(tracker, sequence.video, prompts, masks / sequence.name)
            scores += davis.score(sequence, masks / sequence.name)
        davis.write_tables(folder, values.split, scores)
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    print("  ".join(f"{name} {value:.3f}" for name, value in davis.overall(scores).items()))


COMMAND = Command(
    "Score a preset, or stored masks, on DAVIS 2016 or 2017.",
    "evaluate davis --root DIR [--split val] [--preset NAME | --predictions DIR] --out DIR",
    _define,
    _run,
    ("BENCHMARK",),
)
