"""The README and CONTRIBUTING.md do what they say."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hub import serving_hub
from tests.support.pages import v6_files
from upcreek.ocr.models import DEFAULTS

ROOT = Path(__file__).parents[1]


def code(page, language):
    return "\n".join(
        re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def python(*arguments, folder=ROOT):
    result = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_readme_prints_what_its_comments_say():
    script = code("README.md", "python")
    assert python("-c", script).splitlines() == re.findall(r"^print\(.*\)  # (.*)", script, re.MULTILINE)


@pytest.mark.parametrize("command", re.findall(r"^upcreek .*?(?= *#|$)", code("README.md", "sh"), re.MULTILINE))
def test_a_command_of_the_readme(command, tmp_path):
    shutil.copytree(ROOT / "examples/digits", tmp_path / "examples/digits")
    assert python("-m", *shlex.split(command), folder=tmp_path)


def test_the_readme_reads_its_page(tmp_path, monkeypatch):
    _, command, *shown = code("README.md", "console").splitlines()
    served = {name: tmp_path / role for role, name in DEFAULTS.items()}
    for folder, file in zip(served.values(), v6_files()):
        folder.mkdir()
        shutil.copy(file, folder / "inference.onnx")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with serving_hub(served, tmp_path / "hub", monkeypatch):
        assert python("-m", *shlex.split(command)[1:], folder=tmp_path).splitlines() == shown


def test_the_walk_through_for_contributors(tmp_path):
    # In a process of its own, since it registers operators.
    (tmp_path / "test_diff.py").write_text(code("CONTRIBUTING.md", "python"), "utf-8")
    assert " passed" in python("-m", "pytest", "-p", "no:cacheprovider", tmp_path / "test_diff.py")


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name} has no heading for #{anchor}"
