"""`dmp studio`."""

import contextlib
import secrets
import socket
import threading
import webbrowser
from pathlib import Path

from absl import flags

from dmp_jax.cli import tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command
from dmp_jax.common.config import Config, make_config
from dmp_jax.common.errors import InputError


def _define(values: flags.FlagValues) -> None:
    meaning = "The folder that keeps your work. By default it is the video's name with .dmp, here."
    flags.DEFINE_string("project", None, meaning, flag_values=values)
    meaning = "The port on this machine's loopback address; by default, any that is free."
    flags.DEFINE_integer("port", 0, meaning, 0, 65535, flag_values=values)
    flags.DEFINE_bool("browser", True, "Open the page in your browser.", flag_values=values)
    meaning = "Frames per second, if VIDEO is a folder of images or a TIFF stack."
    options.define_rate(values, 24, meaning)
    tracker_flags.define(values, encoder=False)


def _run(values: flags.FlagValues, source: str | None = None) -> None:
    import uvicorn

    from dmp_jax.project import document
    from dmp_jax.studio.server import application
    from dmp_jax.studio.workspace import Workspace

    folder = Path(values.project) if values.project else None
    if source and not folder and document.exists(Path(source)):
        folder, source = Path(source), None
    preset = values.preset if values["preset"].present else None
    settings = options.read_settings(values, Config)
    make_config(values.preset, **settings)
    workspace = Workspace(folder, preset, settings, options.read_rate(values))
    try:
        listener = socket.create_server(("127.0.0.1", values.port))
    except OSError as error:
        raise InputError(f"cannot listen on port {values.port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer waits 40 ms.
    with listener, contextlib.closing(workspace):
        if source or (folder and document.exists(folder)):
            workspace.open(source)
            print(f"Your work is saved in {workspace.session.project.folder} as you go.")
        token, ticket = secrets.token_urlsafe(18), secrets.token_urlsafe(18)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(f"The studio is at {address}/{token}/", "Ctrl-C stops it.", sep="\n", flush=True)
        if values.browser:
            page = f"{address}/{ticket}/"
            threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
        app = application(workspace, token, ticket)
        config = uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=5)
        with contextlib.suppress(KeyboardInterrupt):  # The usual way to end.
            uvicorn.Server(config).run([listener])


COMMAND = Command(
    "Mark, track and correct in your browser.",
    "studio [VIDEO] [--project DIR]",
    _define,
    _run,
    optional=("VIDEO",),
    examples=("studio", "studio clip.mp4 --preset fast", "studio --project clip.dmp"),
)
