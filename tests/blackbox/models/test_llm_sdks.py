"""The official SDKs under their presets, against stand-in APIs with made-up keys."""

import json
import shutil
from pathlib import Path

import pytest
from support import need_npm
from support.clients import WITH_TOOLS, need_new_node, stdout_of
from support.llm import Provider
from support.services.models import responses_api

APIS = {"anthropic": ("@anthropic-ai/sdk", "api.anthropic.com", "ANTHROPIC_API_KEY"),
        "openai": ("openai", "api.openai.com", "OPENAI_API_KEY"),
        "gemini": ("@google/genai", "generativelanguage.googleapis.com", "GEMINI_API_KEY")}


@pytest.mark.parametrize("api", APIS)
def test_each_route_is_refused_and_then_allowed_with_its_host(postern, origins, api):
    package, host, variable = APIS[api]
    need_npm("ws")
    provider, other = origins.add(Provider, host), origins("other.test")
    answer, talk = provider.answer, responses_api("true", [], websocket=True)
    provider.route("/v1/responses", lambda r: (answer if r.method == "POST" else talk)(r))
    script = shutil.copy(Path(__file__).with_name("sdk_requests.js"), postern.work)

    def results(*allow):
        return json.loads(stdout_of(postern.run(
            need_new_node(), script, need_npm(package), api, allow=allow, **WITH_TOOLS,
            flags=["--preset", f"{api}-batches"], env={variable: "made-up-key-0123456789"})))

    refused = results()
    for name, said in refused.items():
        assert "it asks the provider to reach other.test:443" in said, name
    assert not any(r.method == "POST" or r.messages for r in provider.requests)
    assert results("other.test") == dict.fromkeys(refused, "sent")
    reached = postern.audit("request", decision="allow", host="other.test", via=host)
    assert len(reached) >= len(refused)
    other.assert_untouched()
