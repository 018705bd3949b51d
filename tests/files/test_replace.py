"""What ``save`` does to the file that was there."""

import errno
import io
import os
import stat

import pytest
import torch

import sonograd

pytest.importorskip("soundfile")
resource = pytest.importorskip("resource", reason="needs POSIX")

SRC = torch.linspace(-1, 1, 999)[None]


@pytest.fixture
def old(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"old")
    return tmp_path / "a.wav"


def test_a_write_that_fails_half_way_leaves_the_old_file_and_nothing_else(old):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"a\.wav") as caught:
            sonograd.save(old, SRC, 8000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert (old.read_bytes(), list(old.parent.iterdir())) == (b"old", [old])


def test_an_interrupt_leaves_the_same(old, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sonograd.save(old, SRC, 8000)
    assert (old.read_bytes(), list(old.parent.iterdir())) == (b"old", [old])


def test_permissions_are_kept_or_are_those_of_any_new_file(old):
    sonograd.save(new := old.with_name("n" * 250 + ".wav"), SRC, 8000)
    assert new.stat().st_mode == old.stat().st_mode
    old.chmod(0o640)
    sonograd.save(old, SRC, 8000)
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


@pytest.mark.parametrize("target", ["a.wav", "missing.wav"])
def test_a_link_is_followed(old, target):
    (link := old.with_name("link.wav")).symlink_to(target)
    sonograd.save(link, SRC, 8000)
    assert link.is_symlink()
    assert torch.equal(sonograd.load(old.with_name(target))[0], SRC)


def test_a_pipe_and_a_descriptor_are_written_to(tmp_path, old):
    os.mkfifo(pipe := tmp_path / "pipe.wav")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        sonograd.save(pipe, SRC, 8000)
        assert torch.equal(sonograd.load(io.BytesIO(reader.read()))[0], SRC)
    assert pipe.is_fifo()
    with old.open("r+b") as file:
        sonograd.save(f"/dev/fd/{file.fileno()}", SRC, 8000, format="wav")
        assert torch.equal(sonograd.load(file)[0], SRC)


@pytest.mark.parametrize("name", ["missing/../a.wav", "a.wav/", "a.wav/../b.wav", "new/", "new/.", "link.wav"])
def test_a_path_that_open_refuses_is_refused(old, name):
    (link := old.with_name("link.wav")).symlink_to("missing/../a.wav")
    with pytest.raises((FileNotFoundError, NotADirectoryError)):
        sonograd.save(f"{old.parent}/{name}", SRC, 8000, format="wav")
    assert (old.read_bytes(), sorted(old.parent.iterdir())) == (b"old", [old, link])


def test_a_missing_folder_is_reported_under_the_given_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere/a\.wav"):
        sonograd.save(tmp_path / "nowhere" / "a.wav", SRC, 8000)
