"""Opens a run: its journal, the lock on the release, and the writer that needs both."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from leadline.model.progress import Progress
from leadline.model.release import Release
from leadline.model.report import ReleaseName
from leadline.repair import journal as journals
from leadline.repair.changes import helm_runs
from leadline.repair.client import Client, RepairError
from leadline.repair.journal import ClusterId, Journal
from leadline.repair.lock import HEARTBEAT, ReleaseLock
from leadline.repair.writer import Writer


def interrupted_run(folder: Path, release: ReleaseName, cluster: ClusterId) -> Journal | None:
    """The release's latest run, if it died. A rerun goes on in its journal, so one `undo` does."""
    for header, path in journals.headers(folder):
        if header.release == release and header.cluster.is_same(cluster):
            journal = Journal.read(path)
            return (
                journal if journal.outcome == "unfinished" and not journals.is_held(path) else None
            )
    return None


def left_pending(journal: Journal, last: Release | None) -> bool:
    """Whether the last revision was started by this run's Helm, which is known to be dead."""
    runs = helm_runs(journal)
    if not (runs and runs[1] is None and last and last.started and last.revision > runs[0]):
        return False
    alive_until = datetime.fromtimestamp(journal.path.stat().st_mtime, UTC)
    return last.started <= alive_until + timedelta(seconds=HEARTBEAT + 1)


@contextmanager
def writing(
    client: Client, journal: Journal, storage_kind: str, timeout: float, progress: Progress
) -> Iterator[Writer]:
    """A run that ends without having written leaves no journal."""
    with closing(journal):
        if not journal.hold():
            raise RepairError(f"run {journal.header.run} is still working on this release")
        lock = ReleaseLock(client, journal, storage_kind)
        try:
            progress("Locking the release")
            with lock:
                yield Writer(client, journal, lock.confirm, timeout, progress)
        finally:
            # A lock that may be left names this file, by which a rerun sees that the run is dead.
            if not (journal.has_written or lock.may_be_left):
                journal.path.unlink()
