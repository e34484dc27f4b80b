"""Real servers on loopback, which the tests start and kill."""

import base64
import hashlib
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.command import free_port
from support.needs import lacking
from support.waiting import wait_until


def program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")


def certificate(folder, *options):
    """Write cert.pem, which signs itself for 127.0.0.1, and key.pem."""
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", "cert.pem", "-keyout", "key.pem"]
    subprocess.run(
        [*command, *(options or ["-nodes"])], cwd=folder, check=True, capture_output=True
    )
    return folder / "cert.pem", folder / "key.pem"


@contextmanager
def in_background(server):
    """Run one of Python's own servers on a thread."""
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Server:
    def __init__(self, command, port, folder):
        self._command, self.port, self._folder = command, port, folder
        self.start()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self._command, cwd=self._folder, **quiet)
        wait_until(self._is_listening)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None, f"{self._command} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def mosquitto(folder, port, *settings):
    """It keeps subscriptions across a kill."""
    lines = [f"listener {port} 127.0.0.1", *(settings or ["allow_anonymous true"]), "user root"]
    lines += ["persistence true", "autosave_interval 1", "autosave_on_changes true"]
    (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    return Server([program("mosquitto"), "-c", "mosquitto.conf"], port, folder)


def before_broker(port, broker_port, speaks_version_5=True, denies_subscriptions=False):
    """A relay that makes mosquitto behave as other brokers do."""

    def packets(connection):
        with connection.makefile("rb") as stream, suppress(OSError, IndexError):
            while head := stream.read(2):
                while head[-1] & 0x80:
                    head += bytes([stream.read(1)[0]])
                size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(head[1:]))
                yield head, stream.read(size)

    def pass_back(broker, client):
        with suppress(OSError):
            for head, body in packets(broker):
                client.sendall(head + body)
            client.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", broker_port)) as broker:
                threading.Thread(target=pass_back, args=[broker, self.request], daemon=True).start()
                for head, body in packets(self.request):
                    if head[0] == 0x10 and body[6] == 5 and not speaks_version_5:  # CONNECT
                        self.request.sendall(bytes([0x20, 2, 0, 1]))
                    elif head[0] == 0x82 and denies_subscriptions:  # SUBSCRIBE
                        self.request.sendall(bytes([0x90, 4, *body[:2], 0, 135]))
                    else:
                        broker.sendall(head + body)
                with suppress(OSError):
                    broker.shutdown(socket.SHUT_RDWR)

    return in_background(socketserver.ThreadingTCPServer(("127.0.0.1", port), Handler))


def mediamtx(folder, port, password, transport="tcp"):
    """Anyone may publish; reading takes the user `viewer` and `password`."""
    others = "".join(f"{name}: false\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    # In plain text it would refuse a password with a / or a ?.
    hashed = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
    if transport == "udp":
        rtp = free_port() & ~1  # RTP takes an even port, and RTCP the next.
        others += f"rtpAddress: 127.0.0.1:{rtp}\nrtcpAddress: 127.0.0.1:{rtp + 1}\n"
    (folder / "mediamtx.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [{transport}]\n{others}"
        "authInternalUsers:\n- {user: any, permissions: [{action: publish}]}\n"
        f"- {{user: viewer, pass: 'sha256:{hashed}', permissions: [{{action: read}}]}}\n"
        "paths: {camera: {}}\n"
    )
    return Server([program("mediamtx"), "mediamtx.yml"], port, folder)


@contextmanager
def webhook_receiver(port, status=lambda: 204, answer=None):
    """Yields the headers and the body of each request, with the status that it was answered.

    `answer(headers, body)` may give the status instead, or the pieces of a whole reply as bytes.
    """
    requests = []

    class Handler(QuietHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = answer(self.headers, body) if answer else status()
            requests.append((self.headers, body, reply))
            if not isinstance(reply, int):
                with suppress(ConnectionError):
                    self.wfile.writelines(reply)
                return
            self.send_response(reply)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with in_background(ThreadingHTTPServer(("127.0.0.1", port), Handler)):
        yield requests
