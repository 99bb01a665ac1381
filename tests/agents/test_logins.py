from pathlib import Path

import pytest

from cyclegate.agents.sessions import read_login

JSON = """{"auth_mode": "chatgpt", "last_refresh": "2026-01-01T10:00:00Z",
  "tokens": {"access": "abcdefgh", "refresh": "ijklmnop"}}"""


def copy_login(content):
    (Path.home() / "login").write_bytes(content)
    return read_login(["~/login"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_copy_has_no_refresh_token_and_only_tokens_are_secrets(encoding):
    login = copy_login(JSON.encode(encoding))
    assert login.files == {"login": JSON.replace("ijklmnop", "")}
    assert login.secrets == ("abcdefgh", "ijklmnop")


@pytest.mark.parametrize("text", ["abcdefgh\n", 'model = "sonnet"\r\napi_key = "abcdefgh"\r\n'])
def test_a_file_that_is_not_json_is_copied_as_it_is(text):
    assert copy_login(text.encode()) == ({"login": text}, ("abcdefgh",))


@pytest.mark.parametrize(
    "text", ['// A note\n{"refreshToken":"ijklmnop",}', "refresh_token: ijklmnop"]
)
def test_a_refresh_token_is_withheld_in_any_format(text):
    assert copy_login(text.encode()) == ({"login": text.replace("ijklmnop", "")}, ("ijklmnop",))


def test_googles_refresh_token_is_kept_because_using_it_logs_nobody_out():
    text = '{"type": "authorized_user", "refresh_token": "1//made-up"}'
    assert copy_login(text.encode()) == ({"login": text}, ("1//made-up",))
