"""HTTP: the routes of the page, and who may use them."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.jobs.doubts import DOUBTFUL
from dmp_jax.media.frames import encode_jpeg
from dmp_jax.project.document import first_problem
from dmp_jax.studio import downloads, views
from dmp_jax.studio.edits import Edit
from dmp_jax.studio.workspace import Workspace

PAGE = Path(__file__).parent / "page"

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _refusal(_: Request, error: Any) -> Response:
    invalid = isinstance(error, RequestValidationError)
    return JSONResponse({"error": first_problem(error) if invalid else first_line(error)}, 400)


def _routes(workspace: Workspace) -> FastAPI:
    """They give a `JSONResponse` to skip FastAPI's conversion, which is slow on long lists."""
    app = FastAPI(openapi_url=None)
    for kind in (InputError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refusal)

    @app.get("/api/state")
    def state() -> Response:
        return JSONResponse(workspace.session.state() if workspace.is_open else None)

    @app.get("/api/constants")
    def constants() -> Response:
        formats = [x._asdict() for x in downloads.MENU.values()]
        return JSONResponse({"formats": formats, "doubtful": DOUBTFUL})

    async def received(request: Request, name: str, use: Callable[[Path], Any]) -> Any:
        with workspace.arriving(name) as path:
            with path.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            try:
                return await run_in_threadpool(use, path)
            except InputError as error:
                raise InputError(str(error).replace(str(path), name)) from None

    @app.put("/api/video")
    async def video(request: Request, name: str) -> None:
        await received(request, name, partial(workspace.open, take=True))

    @app.put("/api/marks")
    async def marks(request: Request, name: str, frame: int) -> Response:
        target = await received(request, name, partial(workspace.session.add_marks, frame=frame))
        return JSONResponse(target._asdict())

    @app.post("/api/demo")
    def demo() -> None:
        workspace.open_demo()

    @app.get("/api/frames/{number}/preview")
    def preview(number: int) -> Response:
        return Response(workspace.session.pictures.preview(number), media_type="image/jpeg")

    @app.get("/api/frames/{number}/full")
    def full(number: int) -> Response:
        jpeg = encode_jpeg(workspace.session.pictures.frame(number).rgb, 93)
        return Response(jpeg, media_type="image/jpeg")

    @app.get("/api/frames/{number}/shapes")
    def shapes(number: int) -> Response:
        return JSONResponse(views.shapes(workspace.session.project, number))

    @app.post("/api/frames/{number}/aim")
    def aim(number: int) -> None:
        workspace.session.aim(number)

    @app.get("/api/lanes")
    def lanes() -> Response:
        return JSONResponse(views.lanes(workspace.session.project))

    @app.post("/api/edit")
    def edit(edit: Edit) -> Response:
        target = workspace.session.edit(edit)
        return JSONResponse(target and target._asdict())

    @app.post("/api/track")
    def track() -> None:
        workspace.session.start()

    @app.post("/api/stop")
    def stop() -> None:
        workspace.session.stop()

    @app.post("/api/export")
    def export(order: downloads.Order) -> int:
        return workspace.session.start(order)

    @app.get("/api/download")
    def download() -> Response:
        if not (path := workspace.session.download):
            raise InputError("there is nothing to download yet")
        return FileResponse(path, filename=path.name)

    app.mount("/", StaticFiles(directory=PAGE, html=True))
    return app


def _is_local(request: Request) -> bool:
    """Another site can reach loopback too: under its own name, or with a request from its page."""
    host = request.headers.get("host", "")
    named = host.rpartition(":")[0] in ("127.0.0.1", "localhost")
    return named and request.headers.get("origin", f"http://{host}") == f"http://{host}"


def application(workspace: Workspace, token: str, ticket: str) -> FastAPI:
    """The studio under `/<token>/`.

    `/<ticket>/` leads there once. It is what a browser is started with, since other users of a
    machine can read a command line.
    """
    app, tickets = FastAPI(openapi_url=None), [ticket]

    @app.middleware("http")
    async def guard(request: Request, onward: Callable[[Request], Awaitable[Response]]) -> Response:
        given = request.scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        response: Response = PlainTextResponse("Open the address that `dmp studio` printed.", 403)
        if _is_local(request) and secrets.compare_digest(given, token.encode()):
            response = await onward(request)
        elif _is_local(request) and tickets and secrets.compare_digest(given, ticket.encode()):
            tickets.clear()
            response = RedirectResponse(f"/{token}/")
        response.headers.update(_HEADERS)
        return response

    app.mount(f"/{token}", _routes(workspace))
    return app
