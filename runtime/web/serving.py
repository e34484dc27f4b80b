"""`fewsight serve`: the loop of `run`, with a web server as one more output."""

from __future__ import annotations

import os
import secrets
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ..outputs.interface import Output
from ..sources.frames import Failure
from ..sources.resolving import Clip, Live, LoopedClip, parts_of
from ..station.camera import WatchedCamera
from ..station.loop import run_loop, site_of, until_signalled
from ..station.site import Site
from ..station.wiring import open_cameras, open_journal, open_outputs
from .app import ServedCamera, make_app
from .guard import Access, own_names
from .layout import Layout
from .model_editor import ModelEditor
from .monitor import Monitor
from .options import ServeOptions
from .served_journal import ServedJournal

_SHORTEST_TOKEN = 8


def serve(model: Path | None, source: str | None, flags: ServeOptions) -> bool:
    """Serve until a signal or the end of the sources, and return whether they could be read."""
    site = _with_live_sources(site_of(model, [] if source is None else [source], flags))
    tls = _tls_context(flags)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(flags.host, flags.port))
        access, address = _access(flags, *listener.getsockname()[:2])
        editors: list[ModelEditor] = []

        def open_editor(path: Path) -> ModelEditor:
            editor = ModelEditor(path, site.options, site.keeps_engine_busy)
            editors.append(stack.enter_context(closing(editor)))
            return editor

        # Until the signals are taken over, Ctrl-C can still end a slow start.
        cameras = stack.enter_context(open_cameras(site, open_editor))
        stop = stack.enter_context(until_signalled())
        journal = stack.enter_context(open_journal(site, stop))
        assert journal
        shared = ServedJournal(journal.output, cast(Path, journal.folder), journal.warning)
        stack.callback(shared.reader.close)
        served = [_served(camera, cameras, shared, site.file, stack) for camera in cameras]

        def outputs() -> Iterator[Output]:
            yield from open_outputs(site, cameras, journal, stop)
            stack.enter_context(_serving(make_app(served, access, stop), listener, tls, stop))
            for editor in editors:
                stack.callback(editor.close)  # A request may be waiting for a job.
                editor.prepare()
            stack.callback(stop.set)
            log.info("Journal: %s", shared.folder)
            log.info("Open %s", address)
            yield from (each.monitor for each in served)

        return run_loop(cameras, outputs(), stop)


def _with_live_sources(site: Site[ServeOptions]) -> Site[ServeOptions]:
    cameras = []
    for camera in site.cameras:
        part, *more = parts_of(camera.sources)
        if isinstance(part, Failure):
            raise FewsightError(f"{part.source}: {part.error}.")
        if more or not isinstance(part, Clip | Live):
            key = f"{site.file}: cameras.{camera.name}.source: " if site.file else ""
            raise UsageError(f"{key}serve needs one camera, or one clip to play in a loop.")
        live = LoopedClip(part.name, "camera") if isinstance(part, Clip) else part
        cameras.append(replace(camera, sources=[live]))
    return replace(site, cameras=cameras, is_served=True)


def _served(
    camera: WatchedCamera,
    cameras: list[WatchedCamera],
    journal: ServedJournal,
    site_file: Path | None,
    stack: ExitStack,
) -> ServedCamera:
    """Return what the routes need of one camera."""
    if camera.name:
        foreign = [str(other.name) for other in cameras if other.models is not camera.models]
        journal = journal.of_camera(camera.name, foreign)
        stack.callback(journal.reader.close)
    monitor = Monitor(camera, journal.output)
    camera.controls.on_frame = monitor.takes.feed
    layout = Layout(camera, site_file)
    return ServedCamera(monitor, cast(ModelEditor, camera.models), journal, layout)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise FewsightError(
            f"Cannot listen on {host}, port {port}: {cause}.", "Choose another --host or --port."
        ) from None


def _tls_context(options: ServeOptions) -> ssl.SSLContext | None:
    def refuse_password() -> str:
        raise FewsightError("The private key has a password, which a service cannot type.")

    if options.tls_cert is None:
        return None
    for file in (options.tls_cert, options.tls_key or options.tls_cert):
        Path(file).read_bytes()  # OpenSSL would not say which of them it cannot read.
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, refuse_password)
    except ssl.SSLError:
        cause = "needs a PEM certificate, with its own private key in that file or in --tls-key."
        raise FewsightError(cause, option="tls_cert") from None
    return context


def _access(options: ServeOptions, bound: str, port: int) -> tuple[Access, str]:
    """Return the access policy and the URL. A generated token is part of the URL."""
    token = (os.environ.get("FEWSIGHT_TOKEN") or None) if options.token is None else options.token
    if token is not None and not (
        len(token) >= _SHORTEST_TOKEN and all("!" <= letter <= "~" for letter in token)
    ):
        raise UsageError(f"A token needs {_SHORTEST_TOKEN} or more ASCII characters, and no space.")
    is_local = ip_address(bound).is_loopback
    fragment = ""
    # A name of its own means a proxy or a tunnel, through which others arrive on loopback.
    if token is None and (options.allow_host or not is_local):
        token = secrets.token_urlsafe(18)
        fragment = f"#token={token}"
    name = socket.gethostname() if ip_address(bound).is_unspecified else options.host
    names = own_names(options.host, is_local, options.allow_host)
    access = Access(token, names, f"fewsight-{port}", options.upload_limit)
    scheme = "http" if options.tls_cert is None else "https"
    return access, f"{scheme}://{f'[{name}]' if ':' in name else name}:{port}/{fragment}"


@contextmanager
def _serving(
    app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None, stop: threading.Event
) -> Iterator[None]:
    """Serve in a thread. If that ends by itself, `stop` is set and the run ends as a failure."""
    settings = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_level="error",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    settings.load()
    settings.ssl = tls  # in place of its own, which in some releases offers only old ciphers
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
