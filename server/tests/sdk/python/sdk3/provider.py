"""A process that holds one registration: provider.py HOME SERVICE PORT."""

import asyncio
import sys

from v2.nacos import ClientConfigBuilder, NacosNamingService, RegisterInstanceParam

import server


async def connect(home, username=server.USERNAME, password=server.PASSWORD):
    config = (
        ClientConfigBuilder()
        .server_address(server.ADDRESS)
        .username(username)
        .password(password)
        .log_dir(f"{home}/log")
        .cache_dir(f"{home}/cache")
    )
    return await NacosNamingService.create_naming_service(config.build())


def instance(service, port, **fields):
    return RegisterInstanceParam(service_name=service, ip="127.0.0.2", port=port, **fields)


async def main(home, service, port):
    client = await connect(home)
    await client.register_instance(instance(service, int(port)))
    await asyncio.sleep(120)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
