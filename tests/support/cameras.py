"""Cameras that show a drawn picture, over HTTP and RTSP."""

import io
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

import av
import numpy as np
from PIL import Image

from support.servers import QuietHandler, in_background

MULTIPART = {"Content-Type": "multipart/x-mixed-replace; boundary=frame"}


def with_noise(pixels, levels=1):
    """As a sensor gives it. Without noise, a camera that shows a still scene counts as frozen."""
    noise = np.random.default_rng().integers(-levels, levels + 1, (*pixels.shape[:2], 1), np.int16)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def jpeg(pixels):
    Image.fromarray(pixels).save(packed := io.BytesIO(), "JPEG", quality=95)
    return packed.getvalue()


@contextmanager
def http_camera(port, answer, tls=None):
    """`answer(path, done)` gives the headers and the chunks of each response.

    `tls` holds the files of a certificate and its key.
    """
    done = threading.Event()

    class Handler(QuietHandler):
        def do_GET(self):  # noqa: N802
            headers, chunks = answer(self.path, done)
            with suppress(OSError):
                self.send_response(200)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                for chunk in chunks:
                    self.wfile.write(chunk)

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    with in_background(server):
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{port}/video"
        finally:
            done.set()


def mjpeg_parts(picture, done, rate=20):
    while not done.wait(1 / rate):
        if (shown := picture()) is not None:
            packed = shown if isinstance(shown, bytes) else jpeg(with_noise(shown))
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
            yield head % len(packed) + packed + b"\r\n"


def mjpeg_camera(port, picture, rate=20):
    """`picture()` gives each frame, or bytes to send as one, or None for a camera that has hung."""
    return http_camera(port, lambda _, done: (MULTIPART, mjpeg_parts(picture, done, rate)))


@contextmanager
def publishing(port, shown, rate=20, transport="tcp"):
    """Sends H.264 to an RTSP server, and again whenever the server is back.

    `shown` is a picture, or a function that gives each frame.
    """
    done = threading.Event()
    picture = shown if callable(shown) else lambda: shown

    def publish():
        address = f"rtsp://127.0.0.1:{port}/camera"
        settings = {"tune": "zerolatency", "preset": "ultrafast", "crf": "18", "g": "10"}
        while not done.wait(0.1):
            with (
                suppress(av.FFmpegError),
                av.open(address, "w", "rtsp", {"rtsp_transport": transport}) as output,
            ):
                stream = output.add_stream("h264", rate, options=settings)
                stream.height, stream.width = picture().shape[:2]
                while not done.wait(1 / rate):
                    frame = av.VideoFrame.from_ndarray(with_noise(picture(), 3), format="rgb24")
                    output.mux(stream.encode(frame))

    (thread := threading.Thread(target=publish, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
