"""The official Python SDK 3, unmodified, against a real server."""

import asyncio
import subprocess
import sys

import pytest
from v2.nacos import (
    BatchRegisterInstanceParam,
    DeregisterInstanceParam,
    ListInstanceParam,
    ListServiceParam,
    NacosException,
    SubscribeServiceParam,
)

import provider as provider_program
import server
from provider import instance


async def watch(client, service):
    """Subscribes. Returns a function that waits for a list with the given weight at each port."""
    lists = asyncio.Queue()
    await client.subscribe(
        SubscribeServiceParam(service_name=service, subscribe_callback=lists.put)
    )

    async def until(weights):
        while {host.port: host.weight for host in await lists.get()} != weights:
            pass

    return lambda weights: asyncio.wait_for(until(weights), 60)


async def test_register_and_query(provider, consumer):
    metadata = {"zone": "东区 🚀", "quote": 'a"b\n'}
    sent = instance(
        "query", 80, group_name="shop", weight=2.5, cluster_name="east", metadata=metadata
    )
    assert await provider.register_instance(sent)

    query = ListInstanceParam(service_name="query", group_name="shop", healthy_only=True)
    [host] = await consumer.list_instances(query)
    assert (host.ip, host.port, host.weight, host.clusterName) == ("127.0.0.2", 80, 2.5, "east")
    assert (host.metadata, host.serviceName) == (metadata, "shop@@query")
    page = await consumer.list_services(ListServiceParam(group_name="shop"))
    assert (page.count, page.services) == (1, ["query"])
    assert await consumer.server_health()


async def test_a_batch_and_a_deregistration_are_pushed(provider, consumer):
    # This SDK ignores an empty list, so one instance stays throughout.
    await consumer.register_instance(instance("batch", 1))
    sees = await watch(consumer, "batch")

    batch = [instance("batch", port) for port in (2, 3)]
    await provider.batch_register_instances(
        BatchRegisterInstanceParam(service_name="batch", instances=batch)
    )
    await sees({1: 1, 2: 1, 3: 1})
    await provider.deregister_instance(
        DeregisterInstanceParam(service_name="batch", ip="127.0.0.2", port=2)
    )
    await sees({1: 1})


async def test_a_burst_ends_on_its_last_state(provider, consumer):
    sees = await watch(consumer, "burst")
    for last in range(100, 600, 100):
        for weight in range(last - 99, last + 1):
            await provider.register_instance(instance("burst", 80, weight=weight))
        await sees({80: last})


async def test_an_instance_goes_when_its_provider_is_killed(consumer, tmp_path):
    await consumer.register_instance(instance("killed", 1))
    sees = await watch(consumer, "killed")
    command = [sys.executable, provider_program.__file__, tmp_path, "killed", "2"]
    with subprocess.Popen(command) as process:
        try:
            await sees({1: 1, 2: 1})
        finally:
            process.kill()
    await sees({1: 1})


async def test_a_refusal_names_the_parameter(provider):
    with pytest.raises(NacosException, match="Param 'serviceName' is illegal"):
        await provider.register_instance(instance("two words", 80))


@pytest.mark.skipif(not server.USERNAME, reason="auth is off")
async def test_a_stranger_is_refused(stranger):
    with pytest.raises(NacosException, match="403"):
        await stranger.register_instance(instance("stranger", 80))
