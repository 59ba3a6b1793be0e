"""gevent replaces threads with greenlets at any point, and `gunicorn -k gevent --preload` does so after a fork."""

import os

import pytest

STEPS = {
    "patch": """
import gevent.monkey
gevent.monkey.patch_all()
""",
    "import": """
import upcreek
from tests.support.waiting import wait_until
from upcreek.backends.cpu.runner import context_pool
from upcreek.backends.cpu.runner.layout import State
""",
    "load": """
model = upcreek.load(sys.argv[1], threads=2)
x = np.random.default_rng(0).integers(0, 4, (400, 400)).astype(np.float32)
""",
    "run": """
assert np.array_equal(model.run(dict(x=x, y=x))[0], np.einsum("ij,jk", x, x))
""",
    "fork": """
if child := os.fork():
    os._exit(os.waitpid(child, 0)[1] != 0)
""",
}

SERVE = """
import gevent

def serve(factor):
    for _ in range(5):
        assert np.array_equal(model.run(dict(x=x, y=factor * x))[0], factor * expected)
        gevent.sleep(0)

expected = np.einsum("ij,jk", x, x)
gevent.joinall([gevent.spawn(serve, factor) for factor in range(8)], raise_error=True)

# Nothing below yields to another greenlet, so only real threads can make these conditions hold.
time.sleep = gevent.monkey.get_original("time", "sleep")
idle = context_pool._idle[2]
idle[-1]._scratch[:] = 0

def a_worker_wrote_its_scratch():
    model.run(dict(x=x, y=x))
    return idle[-1]._scratch[idle[-1].state[State.SCRATCH_SIZE] :].any()

wait_until(a_worker_wrote_its_scratch)
context_pool._IDLE_SECONDS = 0.01
context_pool.lend_context(2, lambda _: model.run(dict(x=x, y=x)))
wait_until(lambda: len(idle) == 1)
"""

ORDERS = [
    "patch import load",
    "import patch load",
    "import load patch",
    "import load run patch",
    "import load fork patch",
    "import load run fork patch",
    "patch import load run fork",
]


@pytest.mark.parametrize("order", [order for order in ORDERS if hasattr(os, "fork") or "fork" not in order])
def test_runs_use_real_threads(succeeds, product, order):
    steps = "".join(STEPS[step] for step in order.split())
    succeeds(f"import os, sys, time\nimport numpy as np\n{steps}{SERVE}", product)
