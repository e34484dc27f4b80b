"""`fewsight serve`: `run`'s stream in this thread, and the web server beside it."""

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

import cv2
import uvicorn
from starlette.types import ASGIApp

from ...toolkit.errors import FewsightError, UsageError
from ...toolkit.progress import log
from ..following import polling
from ..stream.frames import Failure
from ..stream.outputs.fan_out import Outputs
from ..stream.running import Tally, until_signalled
from ..stream.sources import Clip, Live, Looped, parts_of
from ..stream.watching import follow
from .app import make_app
from .guard import Access, own_names
from .monitor import Monitor
from .options import ServeOptions
from .regions import SavedRegion
from .teacher import Teacher

_SHORTEST_TOKEN = 8


def serve(model: Path, source: str, options: ServeOptions) -> bool:
    """Until a signal, or the end of a source that has one. Returns whether it could be read."""
    part, tally = _one_part(source), Tally()
    cv2.setNumThreads(1)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(options.host, options.port))
        access, address = _access(options, *listener.getsockname()[:2])
        teacher = stack.enter_context(closing(Teacher(model, options)))
        region, watching = SavedRegion(model, part.name), options.watching()
        monitor = Monitor(teacher.judge, part, replace(watching, roi=watching.roi or region.read()))
        stop = stack.enter_context(until_signalled())
        labels = [entry.name for entry in teacher.contents().catalogue.classes]
        outputs = Outputs(options, labels, [source], stack, stop)
        stack.enter_context(polling(teacher.refresh))
        stack.enter_context(_serving(make_app(monitor, teacher, region, access, stop), listener))
        stack.callback(teacher.close)  # A request may be waiting for a job.
        stack.callback(stop.set)
        teacher.prepare()
        if teacher.model:
            log.info("Engine: %s.", teacher.model.engine)
        log.info("Open %s", address)
        camera = Looped(part.name, "camera") if isinstance(part, Clip) else part
        for step in stack.enter_context(closing(follow(lambda: monitor, camera, stop))):
            tally.add(step)
            monitor.add(step)
            outputs.add(step, is_live=True)
    log.info("%s", tally.summary(outputs.dropped()))
    if not isinstance(outputs.lines.fault, BrokenPipeError):
        outputs.raise_fault()
    return not tally.statuses["error"]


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
def _serving(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    settings = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_level="error",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(settings)
    (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
    try:
        yield
    finally:
        server.should_exit = True
        for connection in list(server.server_state.connections):
            # A viewer that has stopped reading would keep its last answer unsent for ever.
            connection.loop.call_soon_threadsafe(connection.transport.abort)
        thread.join(5)
