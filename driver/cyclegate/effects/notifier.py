"""Sends a message through Apprise. No fault that it gives repeats an address, which is a secret."""

from cyclegate.core import limits
from cyclegate.core.errors import SetupError


def send(url: str, title: str, body: str) -> None:
    try:
        import apprise
    except ImportError:
        raise SetupError(
            "Apprise isn't installed. Run `pip install '.[notify]'` in a clone of cyclegate."
        ) from None
    services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="cyclegate"))
    if not services.add(url):
        raise SetupError("Apprise can't read one of the URLs. Try each with `apprise -vv -b test`.")
    text = apprise.NotifyFormat.TEXT
    if not services.notify(
        body=body, title=title, body_format=text, timeout=limits.NOTIFY_SEND_SECONDS
    ):
        raise SetupError(f"The {url.partition(':')[0]} service didn't take the message.")
