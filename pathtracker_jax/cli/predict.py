"""`pathtracker predict`."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from dmp_jax.common.commands.dispatch import Command, require
from pathtracker_jax.cli import options


def _define(values: flags.FlagValues) -> None:
    options.define_file(values, ".csv")
    options.define_weights(values)


def _run(values: flags.FlagValues, source: str) -> None:
    import numpy as np
    import scipy.special
    import tqdm

    from dmp_jax.common.staging import staged_file
    from dmp_jax.common.tables import as_text, write_table
    from dmp_jax.common.threads import read_ahead
    from pathtracker_jax.data import files

    def rows() -> Iterator[tuple]:
        examples = files.read_videos(source)
        examples = itertools.chain([next(examples)], examples)  # Bad input is refused at once.
        from pathtracker_jax.models import network

        model = network.load(values.weights)
        options.announce()
        yield "video", "probability", "prediction"
        with tqdm.tqdm(unit="video", disable=None) as bar:
            for batch in read_ahead(files.in_batches(examples)):
                logits = np.asarray(model(np.stack([x.video for x in batch])).logit)
                for example, logit in zip(batch, logits, strict=True):
                    yield as_text(example.name), f"{scipy.special.expit(logit):.6f}", int(logit > 0)
                bar.update(len(batch))

    require(values, "out")
    with staged_file(Path(values.out), ".csv", values.overwrite) as path:
        write_table(path, rows())
    print(f"Wrote {values.out}")


COMMAND = Command(
    "Answer for each video of an .npz, an .npy, a folder of .npy or the authors' TFRecords.",
    "predict FILE --out FILE.csv",
    _define,
    _run,
    ("FILE",),
)
