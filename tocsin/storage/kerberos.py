"""Kerberos authentication without a JVM, from the ticket cache of `kinit`.

If KRB5_CLIENT_KTNAME is set, the MIT library obtains and renews tickets from that keytab instead.
"""

from tocsin.errors import TocsinError

KEYTAB_ENV_VAR = "KRB5_CLIENT_KTNAME"


def get_service_token(service: str) -> str:
    """Return a GSSAPI token for `service`, such as HTTP@HOST. Raises TocsinError with no ticket."""
    try:
        import kerberos
    except ImportError as error:
        raise TocsinError("Kerberos needs an extra: pip install 'tocsin[kerberos]'") from error
    try:
        _, context = kerberos.authGSSClientInit(service)
        kerberos.authGSSClientStep(context, "")
    except kerberos.KrbError as error:
        remedy = f"Run kinit, or name a keytab in {KEYTAB_ENV_VAR}."
        raise TocsinError(f"no Kerberos ticket for {service}: {error}. {remedy}") from error
    return str(kerberos.authGSSClientResponse(context))
