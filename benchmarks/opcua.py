"""A sample through the OPC UA driver, beside the same two requests through asyncua alone."""

import asyncio
import time
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
from asyncua import Client, Server, ua
from svmpc.hal.drivers.opcua import OpcuaDevice
from svmpc.hal.drivers.opcua_nodes import Node
from svmpc.plants import Signal

from .drivers import started
from .figure import Figure, times
from .link import sample

MOST = 10  # inputs, and outputs


def serve(pipe):
    async def main():
        server = Server()
        await server.init()
        server.set_endpoint("opc.tcp://127.0.0.1:0")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        for i in range(1, 2 * MOST + 1):
            node = await server.nodes.objects.add_variable_with_id(
                ua.NodeId(i, 1), ua.QualifiedName(f"n{i}"), ua.Variant.from_python(0.0)
            )
            await node.set_writable()
        await server.start()
        pipe.send(f"opc.tcp://127.0.0.1:{server.bserver.port}")
        await asyncio.Event().wait()

    asyncio.run(main())


async def bare(client, written, read, commands):
    """Within a running loop, which is asyncua at its fastest."""
    written, read = (
        [client.get_node(ua.NodeId.from_string(each.id)) for each in nodes]
        for nodes in (written, read)
    )
    taken = []
    for (u,) in commands:
        start = time.perf_counter()
        await client.read_values(read)
        await client.write_values(written, u.tolist())
        taken.append(time.perf_counter() - start)
    return taken


def compare(url, channels, rounds):
    written, read = ([Node(f"ns=1;i={k + i}") for i in range(channels)] for k in (1, MOST + 1))
    device = OpcuaDevice(url, [(Signal(x.id, 0, 1, rest=0), x) for x in written], read)
    commands, client = np.random.default_rng(0).random((50, 1, channels)), Client(url)
    with closing(device), asyncio.Runner() as runner:
        device.open()
        device.arm(np.zeros(channels), None)
        runner.run(client.connect())
        taken = [
            [
                times(partial(sample, device), commands),
                runner.run(bare(client, written, read, commands)),
            ]
            for _ in range(rounds)
        ]
        runner.run(client.disconnect())
    ours, theirs = np.median(taken, axis=(0, 2)) * 1e6
    detail = f"{ours:.0f} µs against {theirs:.0f} µs"
    return Figure(f"{channels} in, {channels} out / asyncua", ours / theirs, detail, at_most=1.2)


def run(rounds=30):
    with ExitStack() as stack:
        url = started(stack, serve)
        return [compare(url, channels, rounds) for channels in (1, MOST)]
