"""What a run tells of itself: to its observer as it goes, and to the store as its record."""

from contextvars import ContextVar

from tagprop.cluster.observer import Observer
from tagprop.store import history
from tagprop.store.root import Store, now

# Set from before a run's settings are checked, so that it has one record wherever it fails.
RUN_ID: ContextVar[str] = ContextVar("run", default="")


class Journal:
    """Stages add to the record, and only the report reads it. Nothing in it decides a result."""

    def __init__(self, store: Store, observer: Observer) -> None:
        self.store, self.observer = store, observer
        self.record = history.RunRecord(id=RUN_ID.get() or history.new_id(), started=now())
        self.is_saved = False

    def note(self, text: str) -> None:
        self.observer.note(text)

    def warn(self, text: str) -> None:
        if text not in self.record.warnings:
            self.record.warnings.append(text)
            self.observer.warn(text)

    def save(self, goes_on: bool = False) -> None:
        """With `goes_on`, a run that has published is saved as running, so that a later kill is noticed."""
        history.save(
            self.store, self.record.model_copy(update={"outcome": "running"}) if goes_on else self.record
        )
        self.is_saved = True


class EarlyJournal(Journal):
    """The silent journal of an early version. The final version sees every image, and gives the warnings."""

    def __init__(self, of_run: Journal) -> None:
        self._of_run, self.record = of_run, history.RunRecord(id=of_run.record.id, started=now())

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    def save(self, goes_on: bool = False) -> None:
        self._of_run.save()
