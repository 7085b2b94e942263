import bz2
import errno
import gzip
import io
import lzma
import os
import stat
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import accel
from accel.algorithms._files import check_writable, decoded, read_bytes, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and pipes")


def write(path, data=b"new"):
    with replacing(path) as file:
        file.write(data)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    return path


def test_the_target_changes_only_at_the_end(old):
    with replacing(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert os.listdir(old.parent) == ["out"]


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (ValueError(), ValueError),
        (OSError(errno.ENOSPC, "No space left on device"), accel.InputError),
    ],
)
@pytest.mark.parametrize("name", ["out", "other"])
def test_a_failure_leaves_no_trace(old, name, error, raised):
    with pytest.raises(raised) as caught, replacing(old.parent / name) as file:
        file.write(b"new")
        raise error
    assert caught.type is raised
    assert old.read_bytes() == b"old"
    assert os.listdir(old.parent) == ["out"]


@posix
def test_permissions_come_from_the_umask_or_the_old_file(old):
    old.chmod(0o604)
    fresh = old.parent / "fresh"
    before = os.umask(0o027)
    try:
        write(old)
        write(fresh)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (old, fresh)] == [0o604, 0o640]


@posix
@pytest.mark.parametrize("name", ["out", "not-yet-there"])
def test_a_link_is_followed(old, name):
    link = old.parent / "link"
    link.symlink_to(name)
    write(link)
    assert link.is_symlink()
    assert (old.parent / name).read_bytes() == b"new"


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    check_writable(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


@posix
def test_the_longest_name(tmp_path):
    path = tmp_path / ("n" * 255)
    write(path)
    assert path.read_bytes() == b"new"


def test_checking_changes_nothing(old, monkeypatch):
    monkeypatch.chdir(old.parent)
    check_writable("out")
    check_writable("other")
    assert os.listdir() == ["out"]
    assert old.read_bytes() == b"old"


@pytest.mark.parametrize("attempt", [check_writable, write])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("missing/file", "does not exist"),
        (".", "is a folder"),
        ("missing/", "is a folder"),
        ("out/file", "cannot write"),
        pytest.param("n" * 300, "cannot write", id="long"),
        ("", "not a file name"),
    ],
)
def test_places_that_cannot_be_written(old, attempt, name, words, monkeypatch):
    monkeypatch.chdir(old.parent)
    with pytest.raises(accel.InputError, match=words):
        attempt(name)
    assert os.listdir() == ["out"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's users")
@pytest.mark.parametrize("attempt", [check_writable, write])
@pytest.mark.parametrize("locked", ["out", "."])
def test_a_read_only_file_or_folder(attempt, locked):
    # Permissions do not bind root, who therefore acts as nobody, in a folder that nobody can reach.
    user = os.geteuid()
    os.setresuid(user or 65534, user or 65534, user)
    try:
        with tempfile.TemporaryDirectory() as folder:
            write(old := Path(folder, "out"))
            before = old.stat()
            (old.parent / locked).chmod(0o500)
            with pytest.raises(accel.InputError, match="Permission denied"):
                attempt(old)
            assert (old.stat().st_ino, old.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    finally:
        os.setresuid(user, user, user)


@pytest.mark.parametrize(("pack", "words"), [(bytes, "larger than"), (gzip.compress, "unpacks to more than")])
@pytest.mark.parametrize("from_stdin", [False, True])
def test_reading_up_to_a_limit(tmp_path, pack, words, from_stdin, monkeypatch):
    data = b"abc" * 500_000

    def read(limit):
        (tmp_path / "in").write_bytes(pack(data))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(data))))
        return read_bytes("-" if from_stdin else tmp_path / "in", limit)

    assert read(len(data)) == data
    with pytest.raises(accel.InputError, match=f"{words} the limit of 1,499,999 bytes"):
        read(len(data) - 1)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data[:2], id="magic-only"),
        pytest.param(lambda data: data[:-9], id="cut-short"),
        pytest.param(lambda data: data[:10] + b"\xff" * 20, id="bad-block"),
        pytest.param(lambda data: data[:-8] + bytes(8), id="bad-checksum"),
    ],
)
def test_damaged_gzip(old, damage):
    old.write_bytes(damage(gzip.compress(b"some text")))
    with pytest.raises(accel.InputError, match="damaged or cut short") as caught:
        read_bytes(old, 100)
    assert caught.value.file == str(old)


def test_a_zip_archive_is_named(old):
    with zipfile.ZipFile(old, "w") as archive:
        archive.writestr("formula.cnf", "p cnf 0 0")
    with pytest.raises(accel.InputError, match="workbook or a ZIP archive") as caught:
        read_bytes(old, 1000)
    assert caught.value.file == str(old)


@pytest.mark.parametrize("name", ["missing", "."])
def test_nothing_to_read(tmp_path, name):
    with pytest.raises(accel.InputError, match="cannot read") as caught:
        read_bytes(tmp_path / name, 100)
    assert caught.value.file == str(tmp_path / name)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("name", ["plain", "packed.gz"])
def test_the_content_tells_the_compression_and_not_the_name(tmp_path, pack, name):
    (tmp_path / name).write_bytes(pack(b"some text"))
    assert read_bytes(tmp_path / name, 1000) == b"some text"


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
@example("name,x,y\n\N{MINUS SIGN}1,-6.74,1\n")
@example("\0")
@example("+/v8 starts as UTF-7 does")
@example("# coding: cp1252\n\xe9")
def test_unicode_is_never_taken_for_another_encoding(text):
    assert {decoded(text.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "utf-16")} == {text}


@pytest.mark.parametrize("text", ["track,x,y\nçà,0,0\n", "x (µm),y (µm)\n1,2\n", "name\tx\n€\t1\n€\t1\n", "lon (°)"])
def test_what_windows_saves(text):
    assert decoded(text.encode("cp1252")) == text


@given(st.binary(), st.sampled_from([b"", b"\xef\xbb\xbf"]))
def test_any_bytes_in_a_comment_leave_the_rest_alone(comment, mark):
    text = decoded(mark + b"c " + comment + b"\n1 2 0")
    assert text.startswith("c ") and text.endswith("\n1 2 0")


def test_a_stray_byte_after_utf_16_leaves_the_rest_alone():
    assert decoded("bo$2bo$3o!".encode("utf-16") + b"\n") == "bo$2bo$3o!\N{REPLACEMENT CHARACTER}"
