"""Load `upcreek serve` with the PP-OCRv4 recogniser, on the loopback address, and print the results as Markdown.

The clients run on the server's own cores, so their work counts against it. A request is one line of text, sent and
answered in binary. Runs on Linux.
"""

import argparse
import asyncio
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import tritonclient.http as triton

import upcreek
from benchmarks.processes import megabytes
from benchmarks.report import Table, figure
from benchmarks.workloads import printed
from tests.support.serving import Server, serving
from tools.archives import model_folder
from upcreek.runtime.cores import usable_cores
from upcreek.server.inference import JSON_LENGTH

CLIENTS, CALLS_A_ROUND = 8, 240
OVERLOAD, OVERLOAD_SECONDS = 10, 5

Caller = Callable[[], AbstractContextManager[Callable[[np.ndarray], object]]]
"""Gives one thread its way to run the model."""


def as_inputs(line: np.ndarray) -> list[triton.InferInput]:
    return [triton.InferInput("x", list(line.shape), "FP32").set_data_from_numpy(line)]


def through_tritonclient(server: Server) -> Caller:
    @contextmanager
    def client():
        with triton.InferenceServerClient(server.address) as opened:
            name = opened.get_model_metadata("rec")["outputs"][0]["name"]
            yield lambda line: opened.infer("rec", as_inputs(line)).as_numpy(name)

    return client


def through_http_client(server: Server) -> Caller:
    """The same messages, by Python's own client, which takes less of the cores to receive a large answer."""

    @contextmanager
    def client():
        def call(line: np.ndarray) -> np.ndarray:
            body, length = triton.InferenceServerClient.generate_request_body(as_inputs(line))
            connection.request("POST", "/v2/models/rec/infer", body, {JSON_LENGTH: length})
            response = connection.getresponse()
            return np.frombuffer(response.read(), np.float32, offset=int(response.headers[JSON_LENGTH]))

        with server.connect() as connection:
            yield call

    return client


def call_all(caller: Caller, threads: int, lines: list[np.ndarray]) -> tuple[float, float]:
    """Gives the calls a second, and the share of the cores that this process took."""
    pending = iter(lines)

    def work(_: int) -> None:
        with caller() as call:
            for line in pending:
                call(line)

    start, used_before = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    seconds = time.perf_counter() - start
    return len(lines) / seconds, (time.process_time() - used_before) / seconds / usable_cores()


async def overload(server: Server, line: np.ndarray, rate: float) -> list[tuple[str, float]]:
    """Send at a fixed rate, whatever comes back. Gives each request's status, or its error, and its seconds."""
    body, length = triton.InferenceServerClient.generate_request_body(as_inputs(line))
    head = f"POST /v2/models/rec/infer HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n"
    message = f"{head}{JSON_LENGTH}: {length}\r\n\r\n".encode() + body
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def ask(delay: float) -> tuple[str, float]:
        await asyncio.sleep(delay)
        start = time.perf_counter()
        try:
            reader, writer = idle.pop() if idle else await asyncio.open_connection(*server.address.split(":"))
            writer.write(message)
            headers = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)).decode().lower().split()
            await reader.readexactly(int(headers[headers.index("content-length:") + 1]))
        except (OSError, EOFError, asyncio.TimeoutError) as error:
            return type(error).__name__, 0
        idle.append((reader, writer))
        return headers[1], time.perf_counter() - start

    outcomes = await asyncio.gather(*(ask(number / rate) for number in range(round(rate * OVERLOAD_SECONDS))))
    for _, writer in idle:
        writer.close()
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=7, metavar="N", help="default: 7")
    parser.add_argument("--requests", type=int, default=20_000, help="for the memory (default: 20,000)")
    options = parser.parse_args()
    folder, line, cores = model_folder("ppocrv4_rec"), printed(1, 48, 320), usable_cores()
    model, table = upcreek.load(folder, threads=1), Table(f"Serving on {cores} cores", ["Trial", "Result"])
    with serving(f"rec={folder}") as server:
        ways = {
            "Direct calls a second, from a thread for each core": (lambda: nullcontext(model.run), cores),
            f"Requests a second, from {CLIENTS} clients on `http.client`": (through_http_client(server), CLIENTS),
            f"Requests a second, from {CLIENTS} clients on `tritonclient`": (through_tritonclient(server), CLIENTS),
        }
        lines = [line] * CALLS_A_ROUND
        with_warm_up = [[call_all(*way, lines) for way in ways.values()] for _ in range(1 + options.rounds)]
        rounds, cores_taken = np.array(with_warm_up[1:]).transpose(2, 0, 1)
        rates, shares = np.median(rounds, 0), np.median(rounds / rounds[:, :1], 0)
        for label, rate, share, taken in zip(ways, rates.tolist(), shares, np.median(cores_taken, 0)):
            table.add(label, f"{figure(rate)}, or {share:.0%}. The callers take {taken:.0%} of the cores")

        widths = np.random.default_rng(0).integers(32, 321, options.requests)
        resident = []
        for part in np.array_split(widths, 10):
            call_all(through_tritonclient(server), CLIENTS, [line[..., :width] for width in part])
            resident.append(figure(megabytes("VmRSS", server.process.pid)))
        table.add(
            f"Resident MiB after each tenth of {options.requests:,} requests of random widths", ", ".join(resident)
        )

        outcomes = asyncio.run(overload(server, line, OVERLOAD * rates[1]))
        for status, count in Counter(status for status, _ in outcomes).items():
            median = statistics.median(seconds for outcome, seconds in outcomes if outcome == status)
            label = f"Of {len(outcomes):,} requests at {OVERLOAD} times that rate, those that get {status}"
            table.add(label, f"{count:,}, in a median of {figure(1000 * median)} ms")
    print(table)


if __name__ == "__main__":
    main()
