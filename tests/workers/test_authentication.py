from pathlib import Path

import pytest

from cyclegate.errors import SetupError
from cyclegate.workers.authentication import Credentials, read_credentials

KEY = "k" * 32
ADDRESS = "redis://:hunter%402@127.0.0.1:1/0"


def test_variables_come_before_files_and_files_may_come_from_any_editor(monkeypatch):
    folder = Path.home() / ".config/cyclegate"
    folder.mkdir(parents=True)
    (folder / "broker").write_text(f" {ADDRESS}\r\n", encoding="utf-8-sig")
    (folder / "worker-key").write_text(f"{KEY}\r\n\r\n", encoding="utf-16")
    found = read_credentials()
    assert found == Credentials(ADDRESS, KEY)
    assert {ADDRESS, KEY, "hunter@2"} <= set(found.secrets)
    assert repr(found) == "Credentials()"
    monkeypatch.setenv("CYCLEGATE_WORKER_KEY", KEY.upper())
    assert read_credentials().key == KEY.upper()


@pytest.mark.parametrize(
    ("address", "key", "cause"),
    [
        ("", KEY, "address isn't set"),
        (ADDRESS, "", "key isn't set"),
        (ADDRESS, "hunter", "could be guessed"),
        (ADDRESS, f"{KEY}\nhunter", "one line"),
        ("amqp://:hunter@127.0.0.1", KEY, "can't be read"),
        ("redis://:hunter/2@127.0.0.1", KEY, "can't be read"),
        ("redis://:hunter@127.0.0.1/first", KEY, "can't be read"),
    ],
)
def test_a_bad_value_is_refused_and_never_quoted(monkeypatch, address, key, cause):
    monkeypatch.setenv("CYCLEGATE_BROKER", address)
    monkeypatch.setenv("CYCLEGATE_WORKER_KEY", key)
    with pytest.raises(SetupError, match=cause) as caught:
        read_credentials()
    assert "hunter" not in caught.value.message


def test_a_certificate_is_checked_by_default():
    assert Credentials("rediss://h/0", KEY).url == "rediss://h/0?ssl_cert_reqs=required"
