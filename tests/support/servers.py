"""Real servers on loopback, which the tests start and kill."""

import base64
import hashlib
import shutil
import socket
import subprocess

from support.command import free_port
from support.needs import lacking
from support.waiting import wait_until


def program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")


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
