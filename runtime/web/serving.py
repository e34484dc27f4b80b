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
from ..sources.resolving import Clip, Live, LoopedClip, Source, parts_of
from ..station.loop import cameras_of, faults_of_expectations, run_loop, site_of, until_signalled
from ..station.models import open_models
from ..station.site import Site
from ..station.wiring import open_outputs
from .app import ServedCamera, make_app
from .guard import Access, own_names
from .history import History
from .layout import Layout
from .model_editor import ModelEditor
from .monitor import Monitor
from .options import ServeOptions
from .regions import SavedRegion
from .served_journal import served_journal

_SHORTEST_TOKEN = 8


def serve(model: Path | None, source: str | None, flags: ServeOptions) -> bool:
    """Until a signal, or the end of sources that have one. Returns whether they could be read."""
    site = _with_live_sources(site_of(model, [] if source is None else [source], flags))
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(flags.host, flags.port))
        access, address = _access(flags, *listener.getsockname()[:2])
        editors = _open_editors(site, stack)  # while Ctrl-C can still end a slow start
        stop = stack.enter_context(until_signalled())
        served = _open_cameras(site, editors, stop, stack)
        cameras, journal = [each.monitor.watched for each in served], served[0].journal
        editors = list(dict.fromkeys(editors))
        for fault in faults_of_expectations(site, cameras):
            log.warning("%s", fault)

        def outputs() -> Iterator[Output]:
            models = [editor.model for editor in editors if editor.model]
            labels = [label for model in models for label in model.manifest.labels]
            yield from open_outputs(site, cameras, labels, stop, journal.output)
            stack.enter_context(_serving(make_app(served, access, stop), listener, stop))
            for editor in editors:
                stack.callback(editor.close)  # A request may be waiting for a job.
                editor.prepare()
            stack.callback(stop.set)
            for engine in dict.fromkeys(str(model.engine) for model in models):
                log.info("Engine: %s.", engine)
            log.info("Journal: %s", journal.folder)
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
    return replace(site, cameras=cameras)


def _open_editors(site: Site[ServeOptions], stack: ExitStack) -> list[ModelEditor]:
    def open_editor(path: Path) -> ModelEditor:
        return stack.enter_context(closing(ModelEditor(path, site.options)))

    return open_models(site, open_editor)


def _open_cameras(
    site: Site[ServeOptions], editors: list[ModelEditor], stop: threading.Event, stack: ExitStack
) -> list[ServedCamera]:
    options = site.options
    cameras = cameras_of(site, editors)
    parts = [_played(camera.settings.sources[0]) for camera in cameras]
    origin = site.file or (parts[0].path if isinstance(parts[0], Clip) else None)
    watched = str(origin.resolve()) if origin else parts[0].name
    journal = stack.enter_context(served_journal(site.cameras[0].model, watched, options, stop))
    served = []
    for camera, editor, part in zip(cameras, editors, parts, strict=True):
        own = journal
        if camera.name:
            foreign = [
                str(c.name) for c, e in zip(cameras, editors, strict=True) if e is not editor
            ]
            own = journal.of_camera(camera.name, foreign)
            stack.callback(own.reader.close)
        saved = SavedRegion(camera.settings.model, part, camera.options.roi)
        monitor = Monitor(camera, part, History(journal.output))
        served.append(ServedCamera(monitor, editor, own, Layout(camera, saved, site.file)))
    return served


def _played(source: Source) -> Clip | Live:
    """The clip behind a loop, from which a background can be learnt ahead; or the camera."""
    assert isinstance(source, Live)
    return Clip(Path(source.address)) if isinstance(source, LoopedClip) else source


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
