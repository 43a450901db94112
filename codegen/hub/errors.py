"""Translates huggingface_hub's exceptions into messages that give a remedy and never contain the token."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import constants, get_token
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled, OIDCError
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from codegen.errors import HubError
from codegen.hub.connection import configure_http_client

LOGIN_ADVICE = (
    "run `hf auth login` or set HF_TOKEN; tokens are made at https://huggingface.co/settings/tokens"
)


def find_token() -> str | None:
    try:
        token = get_token()
    except (OIDCError, httpx.HTTPError, OSError, UnicodeError) as error:
        raise HubError(f"could not get a Hugging Face token: {error}") from None
    # The HTTP library would quote such a token in its own error.
    if token and not (token.isascii() and token.isprintable()):
        raise HubError(f"the Hugging Face token contains an invalid character, such as a BOM; {LOGIN_ADVICE}")
    return token


@contextmanager
def translate_hub_errors(
    action: str, forbidden_advice: str = "the token needs access to this repository"
) -> Iterator[None]:
    """`action` completes "could not …", and `forbidden_advice` is the remedy for HTTP 403."""
    token = find_token()
    configure_http_client()
    try:
        yield
    except HfHubHTTPError as error:
        reason = _explain_status(error, forbidden_advice, bool(token))
    except OfflineModeIsEnabled:
        reason = "offline mode is on; unset HF_HUB_OFFLINE"
    except (httpx.UnsupportedProtocol, httpx.InvalidURL):
        reason = f"HF_ENDPOINT is {constants.ENDPOINT!r}, which is not an http or https address"
    except httpx.HTTPError as error:
        reason = (
            f"the connection to {constants.ENDPOINT} failed ({error}); check the network and run this again"
        )
    except (json.JSONDecodeError, LookupError, TypeError):
        reason = f"{constants.ENDPOINT} sent an unexpected response; check HF_ENDPOINT and run this again"
    except (ValueError, OSError, RuntimeError) as error:
        # Such as a card that the Hub does not accept, or a large file whose upload failed.
        reason = str(error)
    else:
        return
    raise HubError(f"could not {action}: {reason.replace(token, '<token>') if token else reason}") from None


def _describe_retry_delay(headers: httpx.Headers) -> str:
    rate_limit = parse_ratelimit_headers(headers)
    if rate_limit and rate_limit.remaining == 0:
        return f"{rate_limit.reset_in_seconds} seconds"
    # A proxy sends this header instead.
    retry_after = headers.get("Retry-After", "")
    return f"{retry_after} seconds" if retry_after.isdigit() else "a few minutes"


def _explain_status(error: HfHubHTTPError, forbidden_advice: str, has_token: bool) -> str:
    status = error.response.status_code
    summary = f"HTTP {status}: {error.server_message}" if error.server_message else f"HTTP {status}"
    if status == 401:
        return f"the Hub {'rejected the token' if has_token else 'needs a token'} ({summary}); {LOGIN_ADVICE}"
    if status == 403:
        return f"the Hub denied access ({summary}); {forbidden_advice}"
    if status in (409, 412):
        return (
            f"the branch moved or changed concurrently ({summary}), and nothing was overwritten; "
            "look at the new commit, then run this again"
        )
    if status == 429:
        delay = _describe_retry_delay(error.response.headers)
        return f"the Hub's rate limit was reached ({summary}); wait {delay} and run this again"
    if status >= 500:
        return f"the Hub had a server error ({summary}); run this again later"
    return f"the Hub rejected the request ({summary})"
