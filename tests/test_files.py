from concurrent.futures import ThreadPoolExecutor

from diplo_gen.base.files import replace_file


def test_writers_of_one_file_all_succeed_and_it_is_always_one_of_theirs(tmp_path):
    path, contents = tmp_path / "file", [bytes([n]) * (n + 1) * 9000 for n in range(40)]
    (tmp_path / "file.new").write_bytes(b"left by a writer that was killed")

    def write_and_read(content):
        replace_file(path, content)
        return path.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents)) <= set(contents)
    assert list(tmp_path.iterdir()) == [path]
