"""What one tile costs the scheduler and the command: `python -m benchmarks.scheduler`.

The tasks are a real run's, with nothing to do. The scheduler is in this process, as it is with `--cluster`.
"""

import time
from contextlib import ExitStack

import typer

from benchmarks.measure import fresh
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.finding import SETTLING, TILES_PER_SETTLING, Settle
from wsiseg.batch.runner import tiles_per_task
from wsiseg.batch.scheduling import ActiveSlide, Dispatcher
from wsiseg.batch.stage import Stage
from wsiseg.cluster.workers import TASKS_PER_WORKER, Cluster
from wsiseg.inputs.entries import Entry
from wsiseg.models.card import find_model
from wsiseg.settings import Settings


def main(tiles: int = 100_000, workers: int = 200) -> None:
    """Tasks are sized, and as many are kept in flight, as for `workers`."""
    model, settings, folder = find_model("kfcm"), Settings(), fresh("scheduler").resolve()
    attempt, size = Attempt.of(Entry("none", folder / "none"), folder, model, settings), tiles_per_task(workers)

    def stages(count: int):
        # A slide has a task to settle every eight tiles, and one to paint every four.
        for share in (1, TILES_PER_SETTLING, 4):
            yield Stage(SETTLING, [Settle(folder, range(i, i)) for i in range(0, count, share * size)])

    with ExitStack() as stack:
        cluster, ends = Cluster(stack, settings, model, [], folder / "log", None), []
        cluster.window = lambda: TASKS_PER_WORKER * workers
        for count in (100, tiles):
            start = time.process_time()
            Dispatcher(cluster, iter([ActiveSlide(attempt, stages(count), ends.append)]), lambda _: None).run()
        assert ends == [None, None], ends
        print(f"{1000 * (time.process_time() - start) / tiles:.2f} ms of one core per tile, at {size} tiles a task")


if __name__ == "__main__":
    typer.run(main)
