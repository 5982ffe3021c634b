"""Tries the diplo-gen that is installed beside this Python, as a new user would.

It needs an environment without extras, and leaves the extra `env` in it. Every command runs outside
the checkout, with no compiler on the path.
"""

import importlib.metadata
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
EXTENSIONS = ("diplo_gen/engine/_core", "diplo_gen/models/kernel/_kernel")
BARE_ENVIRONMENT = {"PATH": sysconfig.get_path("scripts")}
LONGEST_SECONDS = 600


def run(*words: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        words, env=BARE_ENVIRONMENT, capture_output=True, text=True, timeout=LONGEST_SECONDS
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def is_shipped(path: Path) -> bool:
    is_built_here = "__pycache__" in path.parts or path.suffix == ".so"
    return not is_built_here and path.suffix not in (".cc", ".h")


def check_that_it_has_the_checkouts_files_and_no_others() -> None:
    files = filter(Path.is_file, (CHECKOUT / "diplo_gen").rglob("*"))
    sources = {str(file.relative_to(CHECKOUT)) for file in files if is_shipped(file)}
    extensions = {name + sysconfig.get_config_var("EXT_SUFFIX") for name in EXTENSIONS}
    installed = {
        str(file): file
        for file in importlib.metadata.files("diplo-gen")
        # The installer's own: bytecode, records, and the command, which is outside the folder.
        if not re.search(r"__pycache__/|\.dist-info/|^\.\./", str(file))
    }
    missing = (sources | extensions) - installed.keys()
    assert not missing, f"not installed, see package_data in setup.cfg: {sorted(missing)}"
    strays = installed.keys() - sources - extensions
    assert not strays, f"installed, but not in the checkout: {sorted(strays)}"
    for name in sources:
        assert installed[name].read_binary() == (CHECKOUT / name).read_bytes(), name


def check_that_the_bundled_model_plays_100_games() -> None:
    run("diplo-gen", "run", "--seed=1")
    (folder,) = Path("runs").iterdir()
    count = "import sys, diplo_gen; print(sum(1 for _ in diplo_gen.read_games(sys.argv[1])))"
    assert run(sys.executable, "-c", count, folder).stdout == "100\n"


def check_that_a_learner_and_a_browser_are_served() -> None:
    words = ["diplo-gen", "serve", "--out=served", "--seed=1", "--port=0", "--http-port=0"]
    words += ["--workers=1", "--games-per-worker=4", "--nb-transitions-per-update=1000"]
    with subprocess.Popen(words, env=BARE_ENVIRONMENT, stdout=subprocess.PIPE, text=True) as server:
        try:
            _, _, address, _, _, url, *_ = server.stdout.readline().split()
            consumer = run(sys.executable, CHECKOUT / "examples/consumer.py", address)
            updates = re.findall(r"^update (\d): [1-9]\d* transitions", consumer.stdout, re.M)
            assert updates == ["0", "1", "2"], consumer.stdout
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for route in ("/", "/games", "/static/style.css", "/status", "/metrics"):
                with browser.open(url + route, timeout=LONGEST_SECONDS) as reply:
                    assert reply.read(), route
        finally:
            server.terminate()
    assert server.returncode == 0


def check_that_a_missing_extras_command_installs_it() -> None:
    use_extra = sys.executable, "-c", "import diplo_gen.env"
    message = run(*use_extra, status=1).stderr.splitlines()[-1]
    # The user's own shell runs it, in which this environment need not be active.
    subprocess.run([*shlex.split(message.partition(": run ")[2]), "--quiet"], check=True)
    run(*use_extra)


def main() -> None:
    checks = (
        check_that_it_has_the_checkouts_files_and_no_others,
        check_that_the_bundled_model_plays_100_games,
        check_that_a_learner_and_a_browser_are_served,
        check_that_a_missing_extras_command_installs_it,
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for check in checks:
            check()
            print("ok:", check.__name__.removeprefix("check_that_").replace("_", " "), flush=True)


if __name__ == "__main__":
    main()
