"""A real kube-apiserver and etcd on loopback. No controllers run."""

import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import trustme

from tests.support.waiting import wait_until

_PROGRAMS = ("kube-apiserver", "etcd")


def find_programs():
    """Skips the test where they are absent, unless KONGTUI_TEST_KUBE_BIN promises them."""
    promised = os.environ.get("KONGTUI_TEST_KUBE_BIN")
    local = Path(__file__).resolve().parents[2] / ".kube" / "bin"
    path = promised or f"{local}{os.pathsep}{os.environ.get('PATH', '')}"
    found = [shutil.which(name, path=path) for name in _PROGRAMS]
    if all(found):
        return found
    if promised:
        pytest.fail(f"KONGTUI_TEST_KUBE_BIN={promised} lacks kube-apiserver or etcd")
    pytest.skip("kube-apiserver and etcd are not in KONGTUI_TEST_KUBE_BIN, .kube/bin or PATH")


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


class KubeServer:
    """`ca` signs the server's certificate, and the client certificates that it accepts."""

    SERVER_NAME = "api.cluster.test"

    def __init__(self):
        self._apiserver, self._etcd = find_programs()
        self._folder = folder = Path(tempfile.mkdtemp(prefix="kongtui-kube-"))
        self.port, self._etcd_port, self._peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.ca = trustme.CA()
        self.ca.cert_pem.write_to_path(folder / "ca.crt")
        self.certificate = self.ca.issue_cert("127.0.0.1", "localhost", self.SERVER_NAME)
        self.certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        self.certificate.private_key_pem.write_to_path(folder / "tls.key")
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            verify=ssl.create_default_context(cafile=folder / "ca.crt"),
            trust_env=False,
            timeout=30,
        )
        self._processes = {}

    def start(self):
        """Returns once the server is ready. After `stop`, it has the same port and data."""
        folder, etcd = self._folder, f"http://127.0.0.1:{self._etcd_port}"
        peer = f"http://127.0.0.1:{self._peer_port}"
        self._run(
            self._etcd,
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            heartbeat_interval=20,
            election_timeout=100,
        )
        self._run(
            self._apiserver,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            etcd_servers=etcd,
            endpoint_reconciler_type="none",
            tls_cert_file=folder / "tls.crt",
            tls_private_key_file=folder / "tls.key",
            client_ca_file=folder / "ca.crt",
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_key_file=folder / "tls.crt",
            service_account_signing_key_file=folder / "tls.key",
            service_account_issuer=self.url,
            service_cluster_ip_range="127.200.0.0/16",
            disable_admission_plugins="ServiceAccount",
            kubelet_preferred_address_types="InternalIP",
            feature_gates="WatchList=false",
        )
        wait_until(self._ready, 90)

    def stop(self):
        """Kill the API server. etcd keeps running."""
        self._kill(self._apiserver)

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        process = self._processes[self._apiserver]
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    def close(self):
        self.client.close()
        for program in (self._apiserver, self._etcd):
            self._kill(program)
        shutil.rmtree(self._folder)

    def _run(self, program, **flags):
        if program not in self._processes:
            words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            with self._log(program).open("wb") as log:
                self._processes[program] = subprocess.Popen(
                    [program, *words], stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )

    def _kill(self, program):
        if process := self._processes.pop(program, None):
            process.kill()
            process.wait()

    def _log(self, program):
        return self._folder / f"{Path(program).name}.log"

    def _ready(self):
        for program, process in self._processes.items():
            assert process.poll() is None, self._log(program).read_text()[-2000:]
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").is_success
        return False
