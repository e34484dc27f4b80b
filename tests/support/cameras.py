"""Cameras that show a drawn picture, over HTTP and RTSP."""

import io
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
from PIL import Image


@contextmanager
def mjpeg_camera(port, picture, rate=20):
    """`picture()` gives each frame, or bytes to send as one, or None for a camera that has hung."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                while not done.wait(1 / rate):
                    if (pixels := picture()) is not None:
                        packed = io.BytesIO()
                        if isinstance(pixels, bytes):
                            packed.write(pixels)
                        else:
                            Image.fromarray(pixels).save(packed, "JPEG", quality=95)
                        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                        self.wfile.write(head % packed.tell() + packed.getvalue() + b"\r\n")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{port}/video"
        finally:
            done.set()
            server.shutdown()


@contextmanager
def publishing(port, pixels, rate=20):
    """Sends H.264 to an RTSP server, and again whenever the server is back."""
    done = threading.Event()

    def publish():
        address = f"rtsp://127.0.0.1:{port}/camera"
        while not done.wait(0.1):
            with (
                suppress(av.FFmpegError),
                av.open(address, "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
            ):
                stream = output.add_stream("h264", rate, options={"tune": "zerolatency", "g": "10"})
                stream.height, stream.width = pixels.shape[:2]
                while not done.wait(1 / rate):
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

    (thread := threading.Thread(target=publish, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
