"""Read the number in every picture of a folder, in parallel with Ray Data (pip install 'ray[data]').

The model is loaded once and sent to the actors whole, so they need none of its files.
"""

import argparse
import io
import os
import site
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from digits.read import HERE, open_in_grey, split_digits

import upcreek

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}


class Reader:
    """Ray makes one in each actor, and calls it with batches of files."""

    def __init__(self, model):
        self.model = model

    def __call__(self, batch):
        return {"path": batch["path"], "text": [self.read(content) for content in batch["bytes"]]}

    def read(self, content):
        try:
            digits = split_digits(open_in_grey(io.BytesIO(content)))
        except OSError:
            return "(not a readable picture)"
        if not digits:
            return "(no digits)"
        (probabilities,) = self.model.run(np.stack(digits))
        return "".join(map(str, probabilities.argmax(axis=1)))


@contextmanager
def private_ray(cores):
    """Give Ray, running on this machine and talking to no other. On a cluster, call `ray.init()` instead."""
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray asks the clouds' metadata services where it is, unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            HOME=home,
            USERPROFILE=home,
            PYTHONUSERBASE=site.getuserbase(),  # what `pip install --user` installed stays importable
            RAY_USAGE_STATS_ENABLED="0",
            # On Linux too, this keeps Ray on the loopback address, and from looking for a route to the outside.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
        import ray  # only now, since it reads those settings

        # Ray would ask a metadata service about any TPU that it found.
        ray.init("local", num_cpus=cores, resources={"TPU": 0}, include_dashboard=False, log_to_driver=False)
        try:
            yield ray
        finally:
            ray.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=HERE)
    parser.add_argument("--actors", type=int, choices=range(1, 257), metavar="N", default=2)
    arguments = parser.parse_args()
    visible = arguments.folder.resolve().glob("[!.]*")
    files = sorted(path for path in visible if path.suffix.lower() in SUFFIXES and path.is_file())
    if not files:
        parser.error(f"{arguments.folder} is not a folder with pictures")

    # Each actor has one core, so the model should not start threads for more.
    model = upcreek.load(HERE / "model", threads=1)
    with private_ray(cores=arguments.actors + 1) as ray:  # one more reads the files
        pictures = ray.data.read_binary_files(list(map(str, files)), include_paths=True)
        pool = ray.data.ActorPoolStrategy(size=arguments.actors)
        rows = pictures.map_batches(Reader, fn_constructor_args=[model], compute=pool, batch_size=16).take_all()
    for name, text in sorted((Path(row["path"]).name, row["text"]) for row in rows):
        print(f"{name}\t{text}")


if __name__ == "__main__":
    main()
