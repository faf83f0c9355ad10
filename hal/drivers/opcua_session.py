"""One OPC UA session, with a deadline on each request.

asyncua runs in the caller's thread, and only during a call, so that no other thread takes the
interpreter from the loop. A session that is lost is dialled again during the following calls.
"""

import asyncio
import logging
import os
import socket
import struct
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from typing import Any

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from ..device import DeviceError
from .driver import time_left
from .opcua_nodes import Security

USER, PASSWORD, KEY_PASSWORD = (f"SVMPC_OPCUA_{x}" for x in ("USER", "PASSWORD", "KEY_PASSWORD"))
_POLICIES = {
    "basic256sha256": security_policies.SecurityPolicyBasic256Sha256,
    "aes128sha256rsaoaep": security_policies.SecurityPolicyAes128Sha256RsaOaep,
    "aes256sha256rsapss": security_policies.SecurityPolicyAes256Sha256RsaPss,
}
_PASSING = (  # the server is busy, or could not reach the equipment
    *("BadTimeout", "BadTooManyOperations", "BadResourceUnavailable", "BadServerTooBusy"),
    *("BadTcpServerTooBusy", "BadCommunicationError", "BadNoCommunication"),
)
_LOST = ("BadSession", "BadSecureChannel", "BadConnection", "BadServer", "BadShutdown", "BadTcp")
_NEVER = 1e6  # s; asyncua's own timeouts and probes would count the time between calls too
_SESSION = 60_000  # ms for which a server keeps a session that was cut off; a PLC has only a few
_GOODBYE = 0.2  # s

# Without a handler, asyncua reports on the terminal, which may block the loop.
logging.getLogger("asyncua").addHandler(logging.NullHandler())


def node_id(text: str) -> ua.NodeId:
    try:
        made = ua.NodeId.from_string(text)
    except ua.UaError, ValueError:
        made = None
    if made is None or isinstance(made, ua.ExpandedNodeId):
        raise ValueError(f"{text!r} is no node id: write one as ns=2;s=NAME or ns=2;i=NUMBER")
    return made


def is_passing(status: ua.StatusCode) -> bool:
    return status.name in _PASSING


class Session:
    def __init__(self, url: str, security: Security | None, counts: Counter[str]) -> None:
        self._url, self._counts = url, counts
        self._keys = _Keys(security) if security else None
        self._client: Client | None = None
        self._answering = False

    def connect(self, deadline: float) -> None:
        self._loop = asyncio.new_event_loop()
        self._dialling: asyncio.Task[Client] | None = None
        try:
            self._run(self._ready(), deadline)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                advice = ": does it have server_certificate, and trust ours?" if self._keys else ""
                raise OSError(f"no answer in time{advice}") from None
            if isinstance(error, Exception) and not isinstance(error, OSError):
                raise OSError(f"it refused the session: {error or type(error).__name__}") from None
            raise

    def check_certificate(self) -> None:
        """Only before a run: a certificate that expires during one must not prevent its stop."""
        if self._keys:
            first = self._keys.theirs.not_valid_before_utc
            last = self._keys.theirs.not_valid_after_utc
            if not first <= datetime.now(UTC) <= last:
                reason = f"is valid only from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
                raise DeviceError("protocol", f"the certificate of {self._url} {reason}")

    def read(self, request: ua.ReadParameters, deadline: float) -> list[ua.DataValue]:
        return self._run(self._ask(lambda x: x.uaclient.read(request)), deadline)

    def write(self, request: ua.WriteParameters, deadline: float) -> list[ua.StatusCode]:
        return self._run(self._ask(lambda x: x.uaclient.write(request)), deadline)

    def close(self) -> None:
        if self._client and self._answering:
            with suppress(Exception):
                self._run(self._client.disconnect(), perf_counter() + _GOODBYE)
        self._drop()
        for task in (tasks := asyncio.all_tasks(self._loop)):
            task.cancel()
        with suppress(Exception):
            ended = asyncio.wait(tasks, timeout=_GOODBYE) if tasks else asyncio.sleep(0)
            self._complete(ended)
        self._loop.close()

    def _run[T](self, work: Coroutine[Any, Any, T], deadline: float) -> T:
        loop, self._answering = self._loop, False
        task = loop.create_task(work)
        timer = loop.call_later(deadline - perf_counter(), task.cancel)
        try:
            time_left(deadline)
            answer = self._complete(task)
        except asyncio.CancelledError:
            raise TimeoutError from None
        finally:
            timer.cancel()
            task.cancel()  # after a signal, a command must not go out during the stop
        self._answering = True
        return answer

    def _complete[T](self, work: Awaitable[T]) -> T:
        """Also inside another event loop, such as a notebook's, which waits meanwhile."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return self._loop.run_until_complete(work)
        finally:
            asyncio._set_running_loop(outer)

    async def _ask[T](self, request: Callable[[Client], Awaitable[T]]) -> T:
        for _ in range(2):  # a loss shows only in use, and every request is safe to repeat
            try:
                if not (client := self._client):
                    client = await self._ready()
                    self._counts["reconnects"] += 1
                return await request(client)
            except ua.UaStatusCodeError as error:
                status = ua.StatusCode(error.code)
                if is_passing(status):
                    break
                if self._client and not status.name.startswith(_LOST):
                    raise DeviceError(
                        "protocol", f"{self._url} refused a request: {status.name}"
                    ) from None
            except OSError, ua.UaError:
                pass
            self._drop()
        raise TimeoutError

    async def _ready(self) -> Client:
        """A handshake goes on from call to call, since it may take longer than one allows."""
        dialling = self._dialling = self._dialling or self._loop.create_task(self._dial())
        await asyncio.wait([dialling])
        self._dialling = None
        self._client = dialling.result()
        return self._client

    async def _dial(self) -> Client:
        client = Client(self._url, timeout=_NEVER, watchdog_intervall=_NEVER)
        client.name = client.description = "svmpc"
        client.session_timeout = _SESSION
        if user := os.environ.get(USER):
            client.set_user(user)
            client.set_password(os.environ.get(PASSWORD, ""))
        if self._keys:
            self._keys.secure(client)
        try:
            await client.connect()
        except BaseException:
            _abort(client)
            raise
        return client

    def _drop(self) -> None:
        if client := self._client:
            self._client = None
            _abort(client)
            for task in asyncio.all_tasks(self._loop) - {asyncio.current_task(self._loop)}:
                task.cancel()  # asyncua's own, which watch over the session


def _abort(client: Client) -> None:
    """Drop unsent commands, which could arrive after a stop."""
    if transport := client.uaclient.protocol and client.uaclient.protocol.transport:
        with suppress(OSError):
            linger = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            transport.get_extra_info("socket").setsockopt(*linger)
        transport.abort()


class _Keys:
    """Loaded once, so that a reconnection reads no file."""

    def __init__(self, security: Security) -> None:
        self._security = security
        self._ours, self.theirs = map(
            _certificate, (security.certificate, security.server_certificate)
        )
        password = os.environ.get(KEY_PASSWORD, "").encode() or None
        try:
            data = Path(security.private_key).read_bytes()
            pem = b"-----BEGIN" in data
            load = serialization.load_pem_private_key if pem else serialization.load_der_private_key
            self._key: Any = load(data, password)
        except OSError, ValueError, TypeError:
            reason = f"cannot be read as a private key. If it has a password, set {KEY_PASSWORD}"
            raise ValueError(f"{security.private_key} {reason}") from None
        if self._key.public_key() != self._ours.public_key():
            raise ValueError(f"{security.private_key} is not the key of {security.certificate}")
        try:
            names = self._ours.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            self._uri = names.value.get_values_for_type(x509.UniformResourceIdentifier)[0]
        except x509.ExtensionNotFound, IndexError:
            raise ValueError(f"{security.certificate} has no URI in its subjectAltName") from None

    def secure(self, client: Client) -> None:
        modes = ua.MessageSecurityMode
        mode = modes.SignAndEncrypt if self._security.encrypt else modes.Sign
        policy = _POLICIES[self._security.policy](self.theirs, self._ours, self._key, mode)
        client.application_uri, client.security_policy = self._uri, policy
        client.uaclient.set_security(policy)


def _certificate(file: str) -> x509.Certificate:
    try:
        data = Path(file).read_bytes()
        pem = b"-----BEGIN" in data
        return (x509.load_pem_x509_certificate if pem else x509.load_der_x509_certificate)(data)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", "it is neither DER nor PEM")
        raise ValueError(f"{file} cannot be read as a certificate: {reason}") from None
