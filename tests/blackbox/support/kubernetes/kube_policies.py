"""What the Kubernetes tests allow their pods, and how they try it."""

from .. import need_module

HOST = "api.example.com"
POLICY = {"allow": [HOST, {"host": f"{HOST}:7", "protocol": "tcp"}]}
WITH_KEY = {"allow": [HOST], "credentials": ["llm"]}
ADDRESS_ALONE = {"require_uid": False}


def echoes(tunnel):
    tunnel.send("ping")
    return tunnel.read(4) == b"ping"


def open_tunnel(pod):
    tunnel = pod.tunnel(HOST, 7)
    assert echoes(tunnel)
    return tunnel


def load_yaml(text):
    need_module("yaml", "python3-yaml")
    import yaml
    return list(yaml.safe_load_all(text))
