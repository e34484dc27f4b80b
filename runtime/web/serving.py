"""`fewsight serve`: the loop of `run`, with a web server as one more output."""

from __future__ import annotations

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ..outputs.interface import Output
from ..sources.frames import Failure
from ..sources.resolving import Clip, Live, LoopedClip, parts_of
from ..station.loop import run_loop, until_signalled
from ..station.watching import watch
from ..station.wiring import open_outputs
from .app import make_app
from .guard import Access, own_names
from .history import History
from .model_editor import ModelEditor
from .monitor import Monitor
from .options import ServeOptions
from .regions import SavedRegion
from .served_journal import served_journal

_SHORTEST_TOKEN = 8


def serve(model: Path, source: str, options: ServeOptions) -> bool:
    """Until a signal, or the end of a source that has one. Returns whether it could be read."""
    part = _one_part(source)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(options.host, options.port))
        access, address = _access(options, *listener.getsockname()[:2])
        editor = stack.enter_context(closing(ModelEditor(model, options)))
        watching = options.watching()
        region = SavedRegion(model, part, watching.roi)
        watching = replace(watching, roi=region.read())
        stop = stack.enter_context(until_signalled())
        watched = str(part.path.resolve()) if isinstance(part, Clip) else part.name
        journal = stack.enter_context(served_journal(model, watched, options, stop))
        monitor = Monitor(lambda: editor.current, part, watching, History(journal.output))
        labels = editor.model.manifest.labels if editor.model else []

        def outputs() -> Iterator[Output]:
            yield from open_outputs(options, labels, [source], stop, journal.output)
            app = make_app(monitor, editor, journal, region, access, stop)
            stack.enter_context(_serving(app, listener, stop))
            stack.callback(editor.close)  # A request may be waiting for a job.
            stack.callback(stop.set)
            editor.prepare()
            if editor.model:
                log.info("Engine: %s.", editor.model.engine)
            log.info("Journal: %s", journal.folder)
            log.info("Open %s", address)
            yield monitor

        camera = LoopedClip(part.name, "camera") if isinstance(part, Clip) else part
        return run_loop(watch(editor, [camera], watching, stop, lambda *_: monitor), outputs())


def _one_part(source: str) -> Clip | Live:
    part, *more = parts_of([source])
    if isinstance(part, Failure):
        raise FewsightError(f"{part.source}: {part.error}.")
    if more or not isinstance(part, Clip | Live):
        raise UsageError("serve needs one camera, or one clip to play in a loop.")
    return part


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise FewsightError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None


def _access(options: ServeOptions, bound: str, port: int) -> tuple[Access, str]:
    """And the address to open, which holds the token only if nobody knows it yet."""
    token = os.environ.get("FEWSIGHT_TOKEN") or None if options.token is None else options.token
    if token is not None and not (
        len(token) >= _SHORTEST_TOKEN and all("!" <= letter <= "~" for letter in token)
    ):
        raise UsageError(f"A token needs {_SHORTEST_TOKEN} or more ASCII characters, and no space.")
    is_local, fragment = ip_address(bound).is_loopback, ""
    # A name of its own means a proxy or a tunnel, through which others arrive on loopback.
    if token is None and (options.allow_host or not is_local):
        token = secrets.token_urlsafe(18)
        fragment = f"#token={token}"
    name = socket.gethostname() if ip_address(bound).is_unspecified else options.host
    names = own_names(options.host, is_local, options.allow_host)
    access = Access(token, names, f"fewsight-{port}", options.upload_limit)
    return access, f"http://{f'[{name}]' if ':' in name else name}:{port}/{fragment}"


@contextmanager
def _serving(app: ASGIApp, listener: socket.socket, stop: threading.Event) -> Iterator[None]:
    """Serve in a thread. If that ends by itself, `stop` is set and the run ends as a failure."""
    settings = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_level="error",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(settings)
    faults: list[str] = []

    def run() -> None:
        cause = "it ended by itself"
        try:
            server.run([listener])
        except (Exception, SystemExit) as error:  # uvicorn exits when it cannot start.
            cause = repr(error)
        if not server.should_exit:
            faults.append(cause)
            stop.set()

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield
    finally:
        server.should_exit = True
        for connection in list(server.server_state.connections):
            # A viewer that has stopped reading would keep its last answer unsent for ever.
            connection.loop.call_soon_threadsafe(connection.transport.abort)
        thread.join(5)
    if faults:
        raise FewsightError(f"The web server failed: {faults[0]}.")
