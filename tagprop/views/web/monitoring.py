"""The routes for a monitor. They answer from the runs' records, also where the version is damaged."""

from typing import Any

from fastapi import APIRouter, Request, Response

from tagprop.errors import InputError, RunError
from tagprop.query.status.health import Health, health_of
from tagprop.store.root import Store
from tagprop.views.metrics import CONTENT_TYPE, metrics_of

router = APIRouter()


@router.get("/api/health", responses={503: {"description": "The last run failed, or none is recent"}})
def health(request: Request, response: Response) -> dict[str, Any]:
    """How the store's runs are going."""
    _, found = _store_and_health(request)
    response.status_code = 200 if found.state == "healthy" else 503
    return found.as_data()


@router.get("/metrics", include_in_schema=False)
def metrics(request: Request) -> Response:
    return Response(metrics_of(*_store_and_health(request)), media_type=CONTENT_TYPE)


def _store_and_health(request: Request) -> tuple[Store, Health]:
    store = request.app.state.latest.store
    try:
        return store, health_of(store, request.app.state.settings.max_age_hours)
    except InputError as error:  # The fault is not the request's.
        raise RunError(str(error)) from None
