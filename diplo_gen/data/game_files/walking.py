"""Everything under a folder, each once, in the order of its path."""

import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.data.game_files.checks import NoGameError


def walk(top: Path, is_whole: Callable[[Path], bool]) -> Iterator[Path | InputError]:
    """The files, and the folders that `is_whole` keeps closed. Links are followed.

    What cannot be read as a file has an error in its place.
    """
    waiting, seen = [top], dict[tuple[int, int], Path]()
    while waiting:
        path = waiting.pop()
        try:
            if path.is_symlink() and not path.exists():
                yield NoGameError(f"{path} is a link that leads nowhere")
                continue
            facts = path.stat()
            if (first := seen.setdefault((facts.st_dev, facts.st_ino), path)) != path:
                yield NoGameError(f"{path} is {first} again, by a link")
            elif stat.S_ISREG(facts.st_mode):
                yield path
            elif not stat.S_ISDIR(facts.st_mode):
                yield NoGameError(f"{path} is not an ordinary file")
            elif path.name == ".git":
                yield NoGameError(f"{path} is Git's own folder")
            elif is_whole(path):
                yield path
            else:
                waiting += sorted(path.iterdir(), reverse=True)
        except OSError as error:
            yield InputError(f"cannot read {path}: {error.strerror}")
