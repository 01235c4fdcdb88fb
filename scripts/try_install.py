"""Runs the demo, a replay, a scorer and the daemon of the installed farwatch, in this folder."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

COMMAND = Path(sys.executable).with_name("farwatch")


def run(*arguments):
    return subprocess.run([COMMAND, *arguments], check=True, stdout=subprocess.PIPE).stdout


def main():
    run("demo", "demo")
    assert Path("demo/report.html").stat().st_size > 1_000_000
    expected = json.loads(run("replay", "-c", "demo/plant.yaml", "demo/scores.csv", "--json"))

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    config = Path("demo/plant.yaml").read_text().replace("faults:", "faults:\n  settle: 0", 1)
    more = f"daemon: {{listen: '{address}'}}\nscorers: {{p: {{type: pca}}}}\n"
    Path("demo/live.yaml").write_text(config + more)
    assert json.loads(run("fit", "-c", "demo/live.yaml", "demo/scores.csv", "--json"))["scorers"]

    def call(path, body=None):
        return build_opener(ProxyHandler({})).open(f"http://{address}/{path}", body, 120).read()

    with subprocess.Popen(
        [COMMAND, "run", "-c", "demo/live.yaml"], stdout=subprocess.DEVNULL
    ) as daemon:
        try:
            while True:
                assert daemon.poll() is None
                try:
                    assert b"farwatch" in call("")
                    break
                except URLError:
                    time.sleep(0.2)
            call("api/v1/samples", Path("demo/scores.csv").read_bytes())
            assert json.loads(call("api/v1/report"))["monitors"] == expected["monitors"]
        finally:
            daemon.terminate()
    print(f"The installed farwatch works on Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    main()
