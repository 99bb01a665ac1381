"""Messages that only a holder of the shared key can write, each for one address."""

import hashlib
import hmac

_TAG_LENGTH = 2 * hashlib.sha256().digest_size


def tag(key: bytes, address: str, body: bytes = b"") -> bytes:
    signed = b"%d:%s%s" % (len(address.encode()), address.encode(), body)
    return hmac.new(key, signed, hashlib.sha256).hexdigest().encode()


def seal(key: bytes, address: str, body: bytes) -> bytes:
    return tag(key, address, body) + body


def unseal(key: bytes, address: str, sealed: bytes) -> bytes | None:
    """None if it was forged, altered, or sealed for another address."""
    given, body = sealed[:_TAG_LENGTH], sealed[_TAG_LENGTH:]
    return body if hmac.compare_digest(given, tag(key, address, body)) else None
