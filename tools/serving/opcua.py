"""A bench as an OPC UA server, for anonymous clients without security."""

import asyncio
import gc
import math
import random
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.common.callback import CallbackType
from asyncua.common.utils import ServiceError
from asyncua.server.server import Server
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes

from ...hal.drivers.opcua_nodes import Node
from ...hal.drivers.opcua_session import node_id
from ..parts.devices import node_of
from .bench import Bench

_NAMESPACE, _MOST_NAMESPACES = 2, 256  # the first is of the nodes that have no stated id


class OpcuaFrontend:
    """A node is a Double, or a Boolean if the scenario says so. `heartbeat` is plain memory."""

    def __init__(self, bench: Bench, url: str, heartbeat: str | None) -> None:
        self._bench, scenario = bench, bench.scenario
        stated = [each.node for each in (*scenario.inputs, *scenario.readings)]
        stated += [each.setpoint_node for each in scenario.outputs]
        names = [name for group in scenario.served_names for name in group]
        self._nodes = [
            node_of(x or f"ns={_NAMESPACE};s={name}") for x, name in zip(stated, names, strict=True)
        ]
        self.places = {name: each.id for name, each in zip(names, self._nodes, strict=True)}
        self._ids = [node_id(each.id) for each in self._nodes]
        spare = [node_id(heartbeat)] if heartbeat else []
        if len({*self._ids, *spare}) < len(self._ids) + len(spare):
            raise ValueError("two channels share a node")
        if not all(0 < x.NamespaceIndex < _MOST_NAMESPACES for x in (*self._ids, *spare)):
            raise ValueError(f"a served node's namespace must be from 1 to {_MOST_NAMESPACES - 1}")
        inputs = len(scenario.inputs)
        self._inputs = {each: i for i, each in enumerate(self._ids[:inputs])}
        self._readings = set(self._ids[inputs : inputs + len(scenario.readings)])
        self._shown: list[float | None] = [None] * len(names)
        self._random = random.Random(f"link {bench.faults.seed}")
        self._runner = asyncio.Runner()
        try:
            self._runner.run(self._start(url, names, spare))
        except BaseException:
            self._runner.close()
            raise
        gc.freeze()  # the standard's many nodes, which a collection would take long over

    def serve(self, timeout: float) -> None:
        gc.enable()  # asyncua makes cycles
        self._runner.get_loop().run_until_complete(self._serve(timeout))

    def close(self) -> None:
        gc.unfreeze()
        with self._runner, suppress(TimeoutError):
            self._runner.run(asyncio.wait_for(self._server.stop(), 2))

    async def _start(self, url: str, names: list[str], spare: list[ua.NodeId]) -> None:
        server = self._server = Server()
        await server.init()
        server.set_endpoint(url)
        server.set_server_name("svmpc")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        server.set_identity_tokens([ua.AnonymousIdentityToken])
        server.allow_remote_admin(False)
        for i in range(_NAMESPACE, max(x.NamespaceIndex for x in (*self._ids, *spare)) + 1):
            await server.register_namespace(f"urn:svmpc:{i}")
        add = server.nodes.objects.add_variable_with_id
        for name, node, each in zip(names, self._nodes, self._ids, strict=True):
            made = await add(each, ua.QualifiedName(name, each.NamespaceIndex), _variant(node, 0))
            await made.set_writable(each in self._inputs)
        for each in spare:
            name = ua.QualifiedName("heartbeat", each.NamespaceIndex)
            await (await add(each, name, ua.Variant(0, ua.VariantType.Int32))).set_writable()
        await self._publish()
        server.subscribe_server_callback(CallbackType.PreRead, self._before_read)
        server.subscribe_server_callback(CallbackType.PreWrite, self._before_write)
        server.subscribe_server_callback(CallbackType.PostWrite, self._after_write)
        await server.start()
        parts, port = urlsplit(url), server.bserver and server.bserver.port
        self.address = parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}").geturl()

    async def _serve(self, timeout: float) -> None:
        await self._publish()  # for subscribers
        await asyncio.sleep(timeout)

    async def _publish(self) -> None:
        bench = self._bench
        for i, value in enumerate([*bench.asked, *bench.readings(), *bench.setpoints]):
            if value != self._shown[i]:
                self._shown[i], node = value, self._nodes[i]
                code = StatusCodes.BadSensorFailure if math.isnan(value) else StatusCodes.Good
                now: Any = datetime.now(UTC)
                data = ua.DataValue(_variant(node, value), ua.StatusCode(code), now)
                await self._server.write_attribute_value(self._ids[i], data)

    async def _before_read(self, event: Any, _: object) -> None:
        read = {each.NodeId for each in event.request_params.NodesToRead}
        if not read.isdisjoint(self._ids):
            await self._hinder()
            if not read.isdisjoint(self._readings):
                self._bench.read()
            await self._publish()

    async def _before_write(self, event: Any, _: object) -> None:
        await self._hinder()
        for each in event.request_params.NodesToWrite:
            value = each.Value.Value and each.Value.Value.Value
            usable = isinstance(value, int | float) and math.isfinite(value)
            if each.NodeId in self._inputs and not usable:
                raise ServiceError(StatusCodes.BadOutOfRange)

    async def _after_write(self, event: Any, _: object) -> None:
        values = {}
        for each, status in zip(
            event.request_params.NodesToWrite, event.response_params, strict=True
        ):
            i = self._inputs.get(each.NodeId)
            if i is not None and status.is_good() and each.AttributeId == AttributeIds.Value:
                values[i] = self._shown[i] = self._nodes[i].decode(each.Value.Value.Value)
        if values:
            self._bench.command(values)

    async def _hinder(self) -> None:
        """The link's faults. A lost request is refused, since TCP would send it again."""
        faults, draw = self._bench.faults, self._random.random
        if faults.on_link:
            down = 0 <= self._bench.time() - faults.disconnect_at < faults.disconnect_for
            if down or draw() < faults.loss or draw() < faults.corruption:
                raise ServiceError(StatusCodes.BadCommunicationError)
            await asyncio.sleep(faults.delay + faults.jitter * draw())


def _variant(node: Node, value: float) -> ua.Variant:
    raw = (value - node.offset) / node.scale
    if node.bit:
        return ua.Variant(raw >= 0.5, ua.VariantType.Boolean)
    return ua.Variant(raw, ua.VariantType.Double)
