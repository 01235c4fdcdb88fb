"""Trusting a certificate authority that the user names."""

import ssl
from pathlib import Path

from farwatch.errors import ConfigError


def context_for(ca: Path) -> ssl.SSLContext:
    """It still checks the certificate and the host."""
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise ConfigError(f"{ca}: there is no certificate to read: {error.strerror}") from None
    # A private CA from `openssl req -x509` lacks extensions that the strict rules demand.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
