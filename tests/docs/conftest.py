import pytest

from docs import stand_ins


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder of a reader who has every file that the manual names."""
    stand_ins.write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
