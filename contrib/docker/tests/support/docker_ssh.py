"""An SSH server that does what `docker system dial-stdio` does: it joins each session to a daemon's socket."""

import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import paramiko


def _in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _copy(source, target):
    with suppress(OSError, EOFError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class _Relay(paramiko.ServerInterface):
    def __init__(self, key, path):
        self._key, self._path = key, path

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL if key == self._key else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        daemon = socket.socket(socket.AF_UNIX)
        daemon.connect(self._path)
        _in_background(_copy, channel, daemon)
        _in_background(_copy, daemon, channel)
        return command == b"docker system dial-stdio"


@contextmanager
def ssh_relay(path):
    """Yields its URL, having put a new key and the server's own in the test's home folder."""
    key, transports = paramiko.ECDSAKey.generate(), []

    def serve():
        with suppress(OSError):
            while True:
                transports.append(transport := paramiko.Transport(server.accept()[0]))
                transport.add_server_key(key)
                transport.start_server(server=_Relay(key, path))

    with socket.create_server(("127.0.0.1", 0)) as server:
        port, folder = server.getsockname()[1], Path.home() / ".ssh"
        folder.mkdir()
        key.write_private_key_file(str(folder / "id_ecdsa"))
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}\n")
        _in_background(serve)
        try:
            yield f"ssh://test@127.0.0.1:{port}"
        finally:
            server.shutdown(socket.SHUT_RDWR)
            for transport in transports:
                transport.close()
