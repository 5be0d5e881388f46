"""The server behind the review page. Only the browser that was given its address can use it."""

import json
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import uvicorn
from pydantic import Field, NonNegativeFloat, NonNegativeInt, StringConstraints, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from harken.detection.options import AudioOptions
from harken.errors import HarkenError, UsageError
from harken.events import Event
from harken.labels.formats.checked import EXPORTS
from harken.reporting.page import offline_page
from harken.reviewing.excerpts import LONGEST_SECONDS, render_excerpt
from harken.reviewing.orders import Order
from harken.reviewing.session import Session
from harken.reviewing.state import Json, describe, describe_outcome, step_in_words
from harken.settings import Settings, explain

_LOOPBACK = "127.0.0.1"
_LOCAL_NAMES = (_LOOPBACK, "localhost")
_STATIC = Path(__file__).parent / "static"
_PAGE_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_SLOWEST = 100
_SHORTEST_SECONDS = 1e-5

ClassName = Annotated[str, StringConstraints(pattern=r"\S", max_length=1000)]


class _Asking(Settings):
    """What every request for the next candidate says. Each tab has its own choices."""

    order: Order
    # Ask only about this class.
    only: str | None = None


class _Box(Settings):
    label: ClassName
    onset: NonNegativeFloat
    offset: NonNegativeFloat

    def event(self) -> Event:
        if self.offset - self.onset < _SHORTEST_SECONDS:
            raise UsageError("a sound must end after it starts")
        return Event(self.label, self.onset, self.offset)


class _Answering(_Asking):
    candidate: NonNegativeInt


class _Marking(_Answering):
    box: _Box


class _Undoing(_Asking):
    # The steps that this tab has taken, oldest first.
    steps: tuple[int, ...] = ()


class _Looking(Settings):
    candidate: NonNegativeInt
    start: NonNegativeFloat
    end: NonNegativeFloat
    slowed: int | None = Field(default=None, ge=1, le=_SLOWEST)


Body = TypeVar("Body", bound=Settings)


class _Calls:
    """What the page can ask for. A recording is named by a candidate's number, never by a path."""

    def __init__(self, session: Session, audio: AudioOptions) -> None:
        self._session = session
        self._audio = audio

    def routes(self) -> list[Route]:
        return [
            _route("state", _Asking, self.state),
            _route("accept", _Marking, self.accept),
            _route("reject", _Answering, self.reject),
            _route("skip", _Answering, self.skip),
            _route("add", _Marking, self.add),
            _route("undo", _Undoing, self.undo),
            _route("unskip", _Asking, self.unskip),
            _route("export", Settings, self.export),
            _route("excerpt", _Looking, self.excerpt),
        ]

    # Only `excerpt` leaves the event loop, so the others run one at a time, whichever tab calls.

    async def state(self, body: _Asking, shown: int | None = None) -> Json:
        return describe(self._session, body.order, body.only, shown)

    async def accept(self, body: _Marking) -> Json:
        outcome = self._session.accept(body.candidate, body.box.event())
        return await self.state(body) | describe_outcome(outcome)

    async def reject(self, body: _Answering) -> Json:
        outcome = self._session.reject(body.candidate)
        return await self.state(body) | describe_outcome(outcome)

    async def skip(self, body: _Answering) -> Json:
        outcome = self._session.skip(body.candidate)
        return await self.state(body) | describe_outcome(outcome)

    async def add(self, body: _Marking) -> Json:
        outcome = self._session.add(body.candidate, body.box.event())
        return await self.state(body, shown=body.candidate) | describe_outcome(outcome)

    async def undo(self, body: _Undoing) -> Json:
        step = self._session.undo(body.steps)
        if step is None:
            return await self.state(body) | {"message": "There is nothing to undo."}
        message = f"Undone: {step_in_words(step)}."
        return await self.state(body, shown=step.candidate) | {"message": message}

    async def unskip(self, body: _Asking) -> Json:
        self._session.unskip()
        return await self.state(body)

    async def export(self, body: Settings) -> Json:
        checked = self._session.checked
        return {"files": len(checked.export()), "folder": str(checked.folder / EXPORTS)}

    async def excerpt(self, body: _Looking) -> Json:
        job, event = self._session.candidates[body.candidate]
        return await run_in_threadpool(
            render_excerpt, job.path, body.start, body.end, event, body.slowed, self._audio
        )


def _route(name: str, body_type: type[Body], call: Callable[[Body], Awaitable[Json]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            answer = await call(body_type.model_validate_json(await request.body()))
        except ValidationError as cause:
            return _failure(explain(cause), 400)
        except HarkenError as cause:
            return _failure(str(cause), 400)
        except OSError as cause:
            return _failure(f"{cause.filename}: {cause.strerror}", 500)
        # Starlette's own JSON fails on a file name with bytes that are not UTF-8.
        return Response(json.dumps(answer), media_type="application/json")

    return Route(f"/api/{name}", endpoint, methods=["POST"])


def _failure(message: str, status: int) -> Response:
    return PlainTextResponse(message.encode(errors="replace"), status)


class _Guard:
    """Refuses whatever does not come from the page at the printed address."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope))
        answer = _failure(refusal, 403) if refusal else self._app
        await answer(scope, receive, send)

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host", "")
        # Another site can point its own name at this computer. The port may be forwarded by SSH.
        if host.partition(":")[0] not in _LOCAL_NAMES:
            return "This page is only for the computer that it runs on."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "This page takes no requests from other sites."
        token = request.query_params.get("token", "")
        if not secrets.compare_digest(token.encode(errors="replace"), self._token):
            return "Open the whole address that harken review printed, with its token."
        return None


def listen(port: int | None) -> socket.socket:
    """Take a port on the loopback address, or with None any that is free."""
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except OSError as cause:
        raise HarkenError(
            f"port {port} is in use or not allowed; choose another with `port=N`"
        ) from cause


@contextmanager
def serving(
    listener: socket.socket, session: Session, order: Order, audio: AudioOptions
) -> Iterator[str]:
    """Serve the page during the block, which gets its address."""
    token = secrets.token_urlsafe(24)
    settings = {
        "order": order,
        "learns": session.learns,
        "longestSeconds": LONGEST_SECONDS,
        "folder": str(session.checked.folder),
    }
    page = offline_page(_STATIC, "harken review", settings, calls_server=True)
    routes = [Route("/", HTMLResponse(page, headers=_PAGE_HEADERS), methods=["GET"])]
    routes += _Calls(session, audio).routes()
    app = Starlette(routes=routes, middleware=[Middleware(_Guard, token)])
    config = uvicorn.Config(
        app, lifespan="off", ws="none", proxy_headers=False, log_config=None, log_level="error"
    )
    server = uvicorn.Server(config)
    # A notebook's main thread already runs an event loop.
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}"
    finally:
        server.should_exit = True
        thread.join()
