"""Signs requests to Bedrock anew, since the agent's signature covers our host and our prefixes."""

import asyncio
import logging
import threading
import time
from typing import Any

import re2
from multidict import CIMultiDict

SCHEME = "AWS4-HMAC-SHA256"

_SCOPE = re2.compile(r"Credential=(\w+)/\d{8}/([a-z0-9-]+)/(bedrock(?:-mantle)?)/aws4_request")
_OF_THE_SIGNATURE = ("Authorization", "X-Amz-Date", "X-Amz-Security-Token", "X-Amz-Content-SHA256")
_LOOK_AGAIN_SECONDS = 30

log = logging.getLogger(__name__)


def signer_of(authorization: str) -> str:
    """The part of a signature that stays the same from call to call."""
    return authorization.partition("/")[0]


def is_retry(sdk_request: str) -> bool:
    """By the header `amz-sdk-request`, such as `attempt=2; max=5`."""
    return any(p.startswith("attempt=") and p != "attempt=1" for p in sdk_request.split("; "))


def wants_signature(headers: CIMultiDict[str], path: str, *, is_model_call: bool) -> bool:
    """Our credentials go only to Bedrock's runtime, and never to what a web page sent."""
    is_runtime = is_model_call or path.startswith(("/model/", "/guardrail/"))
    authorization = headers["Authorization"]
    is_bedrock = authorization.isascii() and bool(_SCOPE.search(authorization))
    return is_runtime and is_bedrock and "Origin" not in headers


class AwsSigner:
    """Finds the sidecar's own credentials as boto3 would, when the first signed request comes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._credentials: Any = None
        self._next_look = 0.0

    async def sign(self, method: str, url: str, headers: CIMultiDict[str], body: bytes) -> bool:
        """Replace the signature in `headers`. Without credentials, leave it and return False."""
        # On a thread: credentials may be fetched or renewed, and a body can be megabytes to hash.
        return await asyncio.to_thread(self._sign, method, url, headers, body)

    def _sign(self, method: str, url: str, headers: CIMultiDict[str], body: bytes) -> bool:
        if (credentials := self._current_credentials()) is None:
            return False
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        _, region, service = _SCOPE.search(headers["Authorization"]).groups()
        for name in _OF_THE_SIGNATURE:
            headers.popall(name, None)
        # AWS requires these to be signed. A company's proxy may change the others.
        covered = {
            name: ",".join(headers.getall(name))
            for name in map(str.lower, headers)
            if name.startswith("x-amz-") or name == "content-type"
        }
        request = AWSRequest(method, url, covered, body)
        SigV4Auth(credentials, service, region).add_auth(request)
        headers.update({n: request.headers[n] for n in _OF_THE_SIGNATURE if n in request.headers})
        return True

    def _current_credentials(self) -> Any:
        with self._lock:
            from botocore.session import Session

            if time.monotonic() < self._next_look:
                return None
            try:
                self._credentials = self._credentials or Session().get_credentials()
                if self._credentials:
                    return self._credentials.get_frozen_credentials()
            except Exception as error:  # Each source of credentials has errors of its own.
                log.warning("The sidecar's AWS credentials can't be had: %s", type(error).__name__)
            # Looking can take seconds, which not every call should wait.
            self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS
            return None
