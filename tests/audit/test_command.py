"""The command, on files that do more than define a module."""

import json
import sys

import pytest

from sonograd.cli import main


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith(("own_codec", "_audited_"))]:
        del sys.modules[name]


def test_a_file_imports_from_its_package(tmp_path, capsys):
    (folder := tmp_path / "src" / "own_codec" / "layers").mkdir(parents=True)
    (folder.parent / "__init__.py").write_text("GAIN = 2")
    (folder / "__init__.py").write_text("FLOOR = 0")
    source = "import own_codec\nfrom . import FLOOR\ndef level(x): return (own_codec.GAIN * x.abs() + FLOOR).log()"
    (file := folder / "signal.py").write_text(source)
    assert main(["audit", f"{file}:level", "--shape", "2,9"]) == 1
    assert f"silence at {file}:3" in capsys.readouterr().out


def test_json_is_alone_on_standard_output(tmp_path, capfd):
    (tmp_path / "loud.py").write_text("import os\nos.write(1, b'building')\ndef gain(x): return 2 * x")
    assert main(["audit", "loud.py:gain", "--shape", "2,9", "--json"]) == 0
    output = capfd.readouterr()
    assert (json.loads(output.out)["ok"], output.err) == (True, "building")


@pytest.mark.parametrize(
    ("extra", "message"), [([], "the code called sys.exit(0)"), (["two\nlines"], "unrecognized arguments: two lines")]
)
def test_the_message_is_one_telling_line(extra, message, tmp_path, capsys):
    (tmp_path / "quits.py").write_text("import sys\ndef gain(x): sys.exit(0)")
    assert main(["audit", "quits.py:gain", "--shape", "2,9", *extra]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
