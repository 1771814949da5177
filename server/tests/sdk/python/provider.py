"""A process that holds one registration: provider.py SERVER HOME SERVICE PORT."""

import asyncio
import sys

from v2.nacos import ClientConfigBuilder, NacosNamingService, RegisterInstanceParam


async def connect(server, home):
    config = ClientConfigBuilder().server_address(server).log_dir(f"{home}/log")
    return await NacosNamingService.create_naming_service(config.cache_dir(f"{home}/cache").build())


def instance(service, port, **fields):
    return RegisterInstanceParam(service_name=service, ip="127.0.0.2", port=port, **fields)


async def main(server, home, service, port):
    client = await connect(server, home)
    await client.register_instance(instance(service, int(port)))
    await asyncio.sleep(120)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
