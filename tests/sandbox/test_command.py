"""`estate sandbox`, as a newcomer uses it."""

import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3
from click.testing import CliRunner

from estate.cli.commands.sandbox import sandbox
from tests.harness.waiting import eventually

GREETING = "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: greeting}}\ndata: {{text: {}}}\n"


def test_it_follows_a_folder_and_leaves_nothing_after_ctrl_c(tmp_path):
    folder, screen = tmp_path / "My Shop", tmp_path / "screen"
    folder.mkdir()
    manifest = folder / "greeting.yaml"
    manifest.write_text(GREETING.format("hello"))
    with screen.open("w") as output:
        command = [Path(sys.executable).with_name("estate"), "sandbox", folder]
        process = subprocess.Popen(command, stdout=output, stderr=output)

    def shown(pattern):
        def find():
            if process.poll() is not None:
                pytest.fail(screen.read_text())
            found = re.search(pattern, screen.read_text())
            assert found, screen.read_text()
            return found[0]

        return eventually(find, timeout=180)

    def in_another_terminal(command):
        return subprocess.check_output(["sh", "-c", f"{shown('export .*')}; {command}"], text=True).strip()

    def greeting():
        return in_another_terminal("kubectl get configmap greeting -o jsonpath={.data.text}")

    try:
        shown(r"\d  Ready: ")
        assert greeting() == "hello"
        manifest.write_text("kind: [")
        shown(r"InvalidManifest: .*greeting\.yaml")
        manifest.write_text(GREETING.format("again"))
        eventually(lambda: greeting() == "again")
        metrics = shown(r"http://\S+/metrics")
        assert b'estate="my-shop"' in urllib3.request("GET", metrics).data
        server = in_another_terminal("kubectl config view -o jsonpath={..server}")
        files = [Path(in_another_terminal("echo $KUBECONFIG")), Path(shown(r"/\S+/operator\.log"))]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.wait()
    assert not any(file.exists() for file in files)
    for url in (server, metrics):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urllib3.util.parse_url(url).port))


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["nowhere"], "'nowhere' does not exist"),
        ([".", "--path", "nowhere"], "nowhere is not in DIR"),
        (["--k8s", "2"], "Kubernetes 2 is not on offer"),
    ],
)
def test_bad_arguments_are_refused_before_anything_starts(args, complaint):
    result = CliRunner().invoke(sandbox, args)
    assert result.exit_code != 0
    assert complaint in result.output
    assert "Starting" not in result.output
