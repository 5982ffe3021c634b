"""Follows a page of the manual as a reader would, starting in a clone."""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import diplo_gen as package
from tests.commands import Background, diplo_gen

# These install or test the package, or need Docker. Other checks stand for them.
NOT_RUN = re.compile(r"python3|\S*pip|\.|scripts/test|docker|sleep")
# Other tests run at the same time, so free ports take the place of the usual ones.
SERVERS = {"serve": ("--port=0", "--http-port=0"), "view": ("--http-port=0",)}
USUAL_STREAM = "localhost:8600"
BLOCK = re.compile(r"(?:Save this as `([^`]+)`(?:(?!```).)*)?```(\w+)\n(.*?)```", re.S)


def copy_sources(folder):
    """Leaves what `pip install .` does in a clone: the sources, with nothing compiled."""
    ignored = shutil.ignore_patterns("*.so", "__pycache__", "bundled")
    shutil.copytree(Path(package.__file__).parent, folder / "diplo_gen", ignore=ignored)


def commands_in(text):
    lines = text.replace("\\\n", "").splitlines()
    return [shlex.split(part, comments=True) for line in lines for part in line.split("&&")]


class Reader(contextlib.ExitStack):
    """A server runs in the background, and is stopped before the next command of diplo-gen."""

    def __init__(self, folder, more_flags):
        super().__init__()
        copy_sources(folder)
        self.folder = folder
        self.outputs = {}  # by the name of the command or the program
        self._more_flags = more_flags  # by command; they win over the page's
        self._stream = USUAL_STREAM

    def follow(self, page):
        for file, language, text in BLOCK.findall(page):
            if language == "sh":
                for words in commands_in(text):
                    self._run(*words)
            else:
                assert file, f"the page does not say where this goes: {text}"
                (self.folder / file).write_text(text.replace(USUAL_STREAM, self._stream))

    def browse(self, route):
        url = self.outputs["view"].split()[-1] + route
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.read().decode()

    def _run(self, program, *words):
        if program.endswith("diplo-gen"):
            self.close()
            self._run_command(*words, *self._more_flags.get(words[0], "").split())
        elif program == "python":
            command = [sys.executable, *words]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
            self._keep(words[0], done)
        elif program == "mkdir":
            subprocess.run([program, *words], cwd=self.folder, check=True)
        elif program == "cd":
            self.folder = self.folder.joinpath(*words)
        else:
            assert NOT_RUN.fullmatch(program), program

    def _run_command(self, name, *flags):
        if name not in SERVERS:
            self._keep(name, diplo_gen(name, *flags, cwd=self.folder, timeout=None))
            return
        server = self.enter_context(Background(name, *flags, *SERVERS[name], cwd=self.folder))
        self.outputs[name] = server.read_line()
        self.callback(self._stop, server)
        if name == "serve":
            self._stream = self.outputs[name].split()[2]

    def _keep(self, name, done):
        assert done.returncode == 0, done.stdout + done.stderr
        self.outputs[name] = done.stdout

    @staticmethod
    def _stop(server):
        server.process.terminate()
        assert server.finish()[0] == 0, server.errors
