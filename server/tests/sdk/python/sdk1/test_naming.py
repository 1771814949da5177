"""The official Python SDK 1, unmodified, against a real server. It cannot list services."""

import queue
import threading

import pytest
from nacos import NacosClient, NacosException
from nacos.listener import Event, SubscribeListener

import server

IP = "127.0.0.2"
BEAT_ACCEPTED = 10200


@pytest.fixture
def client(tmp_path):
    client = NacosClient(
        server.ADDRESS, username=server.USERNAME, password=server.PASSWORD, logDir=str(tmp_path)
    )
    yield client
    client.stop_subscribe()


def test_register_and_query(client):
    metadata = {"区域": "东区 🚀"}
    assert client.add_naming_instance("query", IP, 80, "east", 2.5, metadata, group_name="shop")

    [host] = client.list_naming_instance("query", group_name="shop", healthy_only=True)["hosts"]
    assert host["instanceId"] == "127.0.0.2#80#east#shop@@query"
    assert (host["weight"], host["metadata"]) == (2.5, metadata)


def test_beat_and_modify(client):
    assert client.add_naming_instance("modified", IP, 80, "east")
    assert client.send_heartbeat("modified", IP, 80, "east")["code"] == BEAT_ACCEPTED
    assert client.modify_naming_instance("modified", IP, 80, "east", weight=3)
    assert client.get_naming_instance("modified", IP, 80, "east")["weight"] == 3


def test_a_port_and_weight_from_the_environment_are_text(client):
    assert client.add_naming_instance("text", IP, "80", "east", "2.5")
    assert client.send_heartbeat("text", IP, "80", "east", "2.5")["code"] == BEAT_ACCEPTED
    assert client.get_naming_instance("text", IP, "80", "east")["weight"] == 2.5


def test_a_persistent_instance_may_beat(client):
    assert client.add_naming_instance("persistent", IP, 80, "east", ephemeral=False)
    answer = client.send_heartbeat("persistent", IP, 80, "east", ephemeral=False)
    assert answer["code"] == BEAT_ACCEPTED


def test_a_subscriber_polls_an_addition_and_a_removal(client):
    changes = queue.Queue()
    listener = SubscribeListener(lambda kind, host: changes.put((kind, host.instance["port"])), "")
    # A poll can outlive `stop_subscribe`. Started from a daemon, it does not hold up the exit.
    starter = threading.Thread(
        target=lambda: client.subscribe(listener, 0.05, service_name="polled"), daemon=True
    )
    starter.start()
    starter.join()

    assert client.add_naming_instance("polled", IP, 80, "east")
    assert changes.get(timeout=10) == (Event.ADDED, 80)
    assert client.remove_naming_instance("polled", IP, 80, "east")
    assert changes.get(timeout=10) == (Event.DELETED, 80)


@pytest.mark.skipif(not server.USERNAME, reason="auth is off")
def test_a_stranger_is_refused(tmp_path):
    stranger = NacosClient(server.ADDRESS, logDir=str(tmp_path))
    with pytest.raises(NacosException, match="Insufficient privilege"):
        stranger.add_naming_instance("stranger", IP, 80)
