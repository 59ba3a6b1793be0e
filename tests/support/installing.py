"""Installing upcreek as a user does, and running programs that do not see the checkout."""

import os
import subprocess
import sys


def call(*command, env=os.environ, **options):
    env = {name: value for name, value in env.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, capture_output=True, text=True, env=env, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def new_environment(folder, *requirements):
    """Make a virtual environment that has these, and give the folder of its scripts."""
    call(sys.executable, "-m", "venv", folder)
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    call(scripts / "pip", "install", "--only-binary", ":all:", "--no-compile", *requirements)
    return scripts
