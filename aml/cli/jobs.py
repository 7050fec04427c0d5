"""`aml jobs`: a run's jobs on IonQ."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from aml.cli.terminal import print_line
from aml.core.errors import StoreError

if TYPE_CHECKING:
    from aml.store.job_ledger import JobLedger

jobs_app = Typer(help="List, cancel or resubmit a run's IonQ jobs.", no_args_is_help=True)
RunArgument = Annotated[Path | None, Argument(help="The run's directory; by default the latest.")]
OutputDirectoryOption = Annotated[
    Path | None, Option(help="The run's directory, as in `aml run`.", metavar="DIR")
]


@contextmanager
def _open_ledger(run: Path | None, *, read_only: bool) -> Iterator[JobLedger]:
    from aml.store.run_directories import RUNS_DIRECTORY, list_run_directories, resolve_store_path
    from aml.store.run_store import RunStore

    path = resolve_store_path(
        run or next(iter(list_run_directories(RUNS_DIRECTORY)), RUNS_DIRECTORY)
    )
    if not path.is_file():
        raise StoreError(f"There is no run at {path.parent}.")
    with RunStore(path, read_only=read_only) as store:
        yield store.ledger


@jobs_app.command("list")
def list_jobs(run: RunArgument = None, out: OutputDirectoryOption = None) -> None:
    """List the jobs recorded in the run's store. Needs no API key."""
    with _open_ledger(run or out, read_only=True) as ledger:
        for job in ledger.list_jobs():
            print_line(
                f"{job.state:<12} {job.remote_id or job.token}  {job.backend}  {len(job.circuits)}"
                f" circuits  ${job.cost:,.2f}"
            )
        cost = ledger.get_committed_cost()
        print_line(f"{len(ledger.list_jobs())} jobs; ${cost:,.2f} spent or reserved.")


@jobs_app.command("cancel")
def cancel_jobs(run: RunArgument = None, out: OutputDirectoryOption = None) -> None:
    """Cancel the jobs that have not ended."""
    from aml.quantum.ionq.client import IonQClient
    from aml.quantum.ionq.jobs import JobTracker

    with _open_ledger(run or out, read_only=False) as ledger:
        cancelled_jobs = JobTracker(ledger, IonQClient()).cancel_open_jobs()
    print_line(
        f"Cancelled {len(cancelled_jobs)} jobs. Resuming the run sends their circuits again."
    )


@jobs_app.command("resubmit")
def resubmit_jobs(run: RunArgument = None, out: OutputDirectoryOption = None) -> None:
    """Release the jobs that IonQ does not list, so that a resumed run resubmits them."""
    from aml.quantum.ionq.client import IonQClient
    from aml.quantum.ionq.jobs import JobTracker

    with _open_ledger(run or out, read_only=False) as ledger:
        released_jobs = JobTracker(ledger, IonQClient()).release_unconfirmed_jobs()
    print_line(
        f"Released {len(released_jobs)} jobs (${sum(job.cost for job in released_jobs):,.2f})."
        " Resume the run to send their circuits."
    )
