"""Read every document of a folder, in parallel with Ray Data (pip install 'ray[data]' 'upcreek[ocr]').

The reader is made once and sent to the actors whole, so they need none of its models' files. It prints each line of
text after its file's name.
"""

import argparse
import os
import site
import tempfile
from contextlib import contextmanager
from pathlib import Path

from upcreek import InputError
from upcreek.ocr import Reader

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pdf"}


class ReadFiles:
    """Ray makes one in each actor, and calls it with batches of files."""

    def __init__(self, reader):
        self.reader = reader

    def __call__(self, batch):
        return {"path": batch["path"], "text": [self.read(content) for content in batch["bytes"]]}

    def read(self, content):
        try:
            pages = self.reader.read_pages(content)
            return "\n".join(line.text for page in pages for line in page.lines) or "(no text)"
        except InputError:
            return "(not a readable document)"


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
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).with_name("digits"))
    parser.add_argument("--actors", type=int, choices=range(1, 257), metavar="N", default=2)
    for option in ("--detector", "--recognizer", "--characters"):
        parser.add_argument(option, help="as for upcreek ocr")
    arguments = parser.parse_args()
    visible = arguments.folder.resolve().glob("[!.]*")
    files = sorted(path for path in visible if path.suffix.lower() in SUFFIXES and path.is_file())
    if not files:
        parser.error(f"{arguments.folder} is not a folder with pictures or PDFs")

    # Each actor has one core, so the reader should not start threads for more.
    reader = Reader(arguments.detector, arguments.recognizer, characters=arguments.characters, threads=1)
    with private_ray(cores=arguments.actors + 1) as ray:  # one more reads the files
        documents = ray.data.read_binary_files(list(map(str, files)), include_paths=True)
        pool = ray.data.ActorPoolStrategy(size=arguments.actors)
        rows = documents.map_batches(ReadFiles, fn_constructor_args=[reader], compute=pool, batch_size=16).take_all()
    for name, text in sorted((Path(row["path"]).name, row["text"]) for row in rows):
        for line in text.split("\n"):
            print(f"{name}\t{line}")


if __name__ == "__main__":
    main()
