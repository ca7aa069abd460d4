"""What every page is given: the state of the store and of the work, and the way to write links."""

from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from tagprop.query.answers import Answers
from tagprop.query.status.health import current_failure
from tagprop.query.status.summary import still_to_come
from tagprop.scoring.scorer import Scorer
from tagprop.store.manifest import FACES
from tagprop.views.pages import fill
from tagprop.views.web.guard import MAX_UPLOAD_BYTES
from tagprop.views.web.latest import Current

PAGE_SIZE = 24
SHORT_HASH_DIGITS = 8  # A page's address names many images by so many digits of their hashes.


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    shared = {
        "link": _link,
        "max_upload": MAX_UPLOAD_BYTES,
        "start_digits": SHORT_HASH_DIGITS,
        "here": template,
    }
    absent = dict.fromkeys(("version", "shown_at", "has_faces", "failure", "to_come", "statement", "work"))
    return HTMLResponse(fill(f"web/{template}.html", **absent | shared | values), status)


@dataclass(frozen=True)
class Page:
    request: Request
    answers: Answers

    def __call__(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        snapshot = self.answers.snapshot
        state = {
            "version": snapshot.manifest.version,
            "shown_at": self.answers.review.log.latest_time,
            "has_faces": bool(snapshot.manifest.item(FACES)),
            "failure": current_failure(snapshot.store),
            "to_come": still_to_come(snapshot.manifest),
            "work": self.request.app.state.commands.latest(),
        }
        return render(template, status, **state | values)

    def scorer_with_current_table(self) -> Scorer:
        """For a page that counts the proposals, whose table otherwise follows a decision a little later."""
        self.request.app.state.updater.finish()
        return self.answers.now()


def _link(path: str, /, **query: Any) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value}, doseq=True)}".rstrip(
        "?"
    )


def _page(request: Request, answers: Current) -> Page:
    return Page(request, answers)


Rendering = Annotated[Page, Depends(_page)]
